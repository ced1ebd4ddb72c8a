/*
 * Attempts to build a skill, while they go on: their threads, their queues and their logs. An
 * attempt is stopped by changing its installation's row, which it keeps looking at.
 */
#pragma once

#include "alcove/service/core/caller.h"
#include "alcove/service/core/service.h"
#include "alcove/service/runs/capture.h"

#define ATTEMPT_MAX 2000 /* in the daemon, waiting or not */

/* Each has a queue of its own, so that a quick one is not held up by slow ones. */
enum attempt_stage {
    ATTEMPT_WAITING,
    ATTEMPT_SURVEY,
    ATTEMPT_BUILD,
    ATTEMPT_PACKAGES, /* one at a time on a configuration */
};

struct attempt {
    /* These don't change. */
    struct service *service;
    struct caller caller;
    char id[ID_SIZE];
    int64_t installation; /* 0 if only the configuration's packages are built */
    int64_t config;
    json_t *document; /* the installation's, with its `config` and `skill` and the `version` */
    int (*work)(struct attempt *, struct error *); /* records its own success */

    /* Under the registry's lock. */
    struct attempt *next;
    unsigned holders;
    enum attempt_stage stage;
    bool ended;
    struct capture log;
    pthread_cond_t changed;
};

struct attempts *attempt_new_registry(void);
/* At start-up: those that the last daemon left going have failed. */
int attempt_recover(struct db *db, struct error *err);

/* Fails with 429 unless there is room for this many more. */
int attempt_check_room(struct service *service, size_t more, struct error *err);
/* Starts a copy of `wanted`. If it can't, the installation has failed. */
void attempt_start(const struct attempt *wanted);
/* NULL unless it is going on. */
struct attempt *attempt_find(struct service *service, const char *id);
void attempt_release(struct attempt *attempt);
DEFINE_AUTO(struct attempt *, attempt_release);

/* True once it has ended and its row says how; false at the monotonic deadline. */
bool attempt_await(struct attempt *attempt, int64_t deadline_ms);
/*
 * Gives 1 and the log after *position, which starts at 0; or 1 and NULL at the deadline; or 0 after
 * the end.
 */
int attempt_follow(struct attempt *attempt, uint64_t *position, int64_t deadline_ms, json_t **text);
json_t *attempt_read_log(struct attempt *attempt);

/* The rest are for `work`. These three fail once it is no longer wanted. */
int attempt_check(const struct attempt *attempt, struct error *err);
int attempt_pause(const struct attempt *attempt, int64_t duration_ms, struct error *err);
int attempt_enter(struct attempt *attempt, enum attempt_stage stage, struct error *err);
/* Marks the installation as ready, or fails if the attempt is no longer wanted. */
int attempt_succeed(const struct attempt *attempt, struct db *tx, struct error *err);

/* A line of the daemon's own. */
PRINTF(2, 3) void attempt_log(struct attempt *attempt, const char *format, ...);
void attempt_log_output(struct attempt *attempt, const char *bytes, size_t length);
