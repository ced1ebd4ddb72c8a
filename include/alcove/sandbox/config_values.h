/* A configuration, with every default. service/tenancy/config.c describes each setting. */
#pragma once

#include <stdatomic.h>

#include "alcove/schema/doc.h"

/* It never changes. */
struct config {
    atomic_uint refs;
    json_t *doc; /* all of it, secrets included; the rest points into this */
    const char *id, *name;
    int64_t serial; /* 0 for the system default */

    const char *type, *template;
    json_t *connection; /* NULL for the type local */
    json_t *network, *env;
    json_t *skill_set; /* of a one-shot or a build, which has no conversation to choose one */
    struct {
        json_t *doc;
        double cpu_cores;
        int64_t memory_mb, processes, disk_mb;
    } resources;

    double timeout_s, skill_timeout_s;
    int64_t max_runs_per_turn;
    bool end_processes_with_turn;
    const char *approval, *skill_rollout;
    int64_t approval_timeout_ms;
    json_t *disabled_tools;

    int64_t ttl_ms, busy_ttl_ms, idle_reclaim_ms, terminal_idle_ms;
    double delete_paused_after_h;
    struct {
        bool enabled;
        const char *on_idle;
        int64_t idle_ms, desktop_idle_ms;
    } persistence;
};
