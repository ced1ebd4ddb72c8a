/*
 * Telling from what a run's processes do whether they are starting a server, or have become one.
 * docs/terminal-and-previews.md states the rules.
 */
#pragma once

#include "alcove/service/execution/run_job.h"

/* Programs that may be on their way to listening. It starts as zeros, but for `awaits_pause`. */
struct server_watch_start {
    bool awaits_pause; /* one short sleep is waited out */
    int64_t look_at;   /* monotonic, as are the other times */
    int64_t began_at, resting_since, paused_until;
    unsigned resting_looks;
    uint32_t first_cpu_ms, most_memory_kb, newest_pid;
    uint32_t grown_cpu_ms; /* when one of the last two grew */
};

/* Looks at them. Gives false once there is nothing to wait for, and else sets `look_at`. */
bool server_watch_is_starting(struct server_watch_start *watch, const struct run_job *job);

/* A program in the foreground that may do nothing but serve. It starts as zeros. */
struct server_watch_idle {
    int64_t look_at;
    int64_t quiet_since; /* 0 while it does not listen */
    struct observation last;
    uint32_t quiet_cpu_ms;      /* at `quiet_since` */
    uint32_t sleep_ms, poll_ms; /* the longest since then */
    unsigned running_looks, visits;
    uint64_t output_bytes;
};

/* When a run that has just begun is first looked at. */
#define SERVER_WATCH_FIRST_LOOK_MS 250

/* Looks at it, and sets `look_at`. With `is_last`, the run would be killed otherwise. */
bool server_watch_is_serving(struct server_watch_idle *watch, const struct run_job *job,
                             uint64_t output_bytes, bool is_last);
