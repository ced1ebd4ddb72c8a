/*
 * An E2B sandbox is a conversation that was made for a stated time; its table is `rentals`. Until
 * then it is not put to rest for being idle; then it is deleted, or paused.
 */
#pragma once

#include "alcove/service/core/caller.h"
#include "alcove/service/lifecycle/lease.h"
#include "alcove/service/tenancy/conversation.h"

#define E2B_SANDBOX_MAX_TIMEOUT_S 86400
#define E2B_SANDBOX_NOT_FOUND "sandbox_not_found"

struct e2b_sandbox {
    struct conversation conversation; /* whose row the rest points into too */
    const char *template;
    const char *ends_at, *on_timeout;
    int64_t timeout_ms;
    bool paused, auto_resume, public;
    json_t *metadata;
    json_t *network;                      /* see egress/egress_override.h */
    json_t *document;                     /* sealed; see e2b_sandbox_env() */
    double cpu_cores, memory_mb, disk_mb; /* 0 before its first start */
};

/* From a row of e2b_sandbox_list(), of which it takes no reference. */
int e2b_sandbox_bind(json_t *row, struct e2b_sandbox *e2b, struct error *err);
void e2b_sandbox_free(struct e2b_sandbox *e2b);
DEFINE_AUTO(struct e2b_sandbox *, e2b_sandbox_free);
#define AUTO_E2B_SANDBOX AUTO(e2b_sandbox_free)

struct e2b_create_params {
    const char *template; /* a configuration or a snapshot, unless `by_default` */
    bool by_default;
    int64_t timeout_ms;
    const char *on_timeout; /* "end", "pause" or "stop" */
    bool auto_resume, public;
    json_t *metadata, *env;
    json_t *override; /* see egress/egress_override.h */
    const char *idempotency_key;
    const json_t *request; /* what a repeat with that key must equal */
};

/* e2b_create.c. Both start its sandbox, and need the caller to be allowed to run code. */
struct e2b_sandbox *e2b_create_sandbox(struct service *service, const struct caller *caller,
                                       const struct e2b_create_params *params, struct error *err);
/* With the parent's files and terms, but none of its processes. */
struct e2b_sandbox *e2b_create_fork(struct service *service, const struct caller *caller,
                                    const struct e2b_sandbox *parent, int64_t timeout_ms,
                                    struct error *err);
/* The variables that it was made with. */
json_t *e2b_sandbox_env(struct service *service, const struct e2b_sandbox *e2b, struct error *err);

/* Whoever asks. One whose time is over is not found. */
struct e2b_sandbox *e2b_sandbox_load(struct db *db, const char *id, struct error *err);
/* Only the caller's own. */
struct e2b_sandbox *e2b_sandbox_find(struct db *db, const struct caller *caller, const char *id,
                                     struct error *err);
/* Fails unless this conversation's is still there. */
int e2b_sandbox_check_current(struct db *db, int64_t conversation, struct error *err);
/* Fails unless the caller may still run code there. One with no channel asks about any. */
int e2b_sandbox_check_permission(struct service *service, const struct caller *caller,
                                 const char *id, struct error *err);
/* Gives -1. */
int e2b_sandbox_not_found(const char *id, struct error *err);

struct e2b_sandbox_filter {
    bool running, paused;
    const json_t *metadata; /* it must have all of these */
    const char *template;
    int64_t started_after;
    bool oldest_first;
    int64_t after; /* the serial of the last one seen, or 0 */
    int most;
};

json_t *e2b_sandbox_list(struct db *db, const struct caller *caller,
                         const struct e2b_sandbox_filter *filter, struct error *err);

/* From now, for one that is not paused. */
int e2b_sandbox_set_timeout(struct service *service, const struct e2b_sandbox *e2b,
                            int64_t timeout_ms, struct error *err);
/* Without `keep_memory` its processes end. Fails with 409 if it is paused already. */
int e2b_sandbox_pause(struct service *service, const struct caller *caller,
                      const struct e2b_sandbox *e2b, bool keep_memory, struct error *err);
/* One that is running only ever gets more time by this. */
int e2b_sandbox_resume(struct service *service, const struct caller *caller,
                       const struct e2b_sandbox *e2b, int64_t timeout_ms, bool keep_memory,
                       struct error *err);
/* Before work in it: a paused one resumes if it was made to, and is otherwise not found. */
int e2b_sandbox_use(struct service *service, const struct caller *caller,
                    const struct e2b_sandbox *e2b, struct error *err);
/* Open connections are cut. */
int e2b_sandbox_set_override(struct service *service, const struct caller *caller,
                             const struct e2b_sandbox *e2b, const json_t *override,
                             struct error *err);
int e2b_sandbox_end(struct service *service, const struct caller *caller,
                    const struct e2b_sandbox *e2b, struct error *err);

/* For the scheduler: deals with those whose time is over, and gives the time of the next. */
int e2b_sandbox_expire(struct service *service, int64_t *due_at, struct error *err);
