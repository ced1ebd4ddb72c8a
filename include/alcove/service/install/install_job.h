/*
 * Jobs that build a skill, while they go on: their threads, their queues and their logs. A job is
 * stopped by changing its installation's row, which it keeps looking at.
 */
#pragma once

#include "alcove/service/core/caller.h"
#include "alcove/service/core/service.h"
#include "alcove/service/runs/capture.h"

#define INSTALL_JOB_MAX 2000 /* in the daemon, waiting or not */

/* Each has a queue of its own, so that a quick one is not held up by slow ones. */
enum install_job_stage {
    INSTALL_JOB_WAITING,
    INSTALL_JOB_SURVEY,
    INSTALL_JOB_BUILD,
    INSTALL_JOB_PACKAGES, /* one at a time on a configuration */
};

struct install_job {
    /* These don't change. */
    struct service *service;
    struct caller caller;
    char id[ID_SIZE];
    int64_t installation; /* 0 if only the configuration's packages are built */
    int64_t config;
    json_t *document; /* the installation's, with its `config` and `skill` and the `version` */
    int (*work)(struct install_job *, struct error *); /* records its own success */

    /* Under the list's lock. */
    struct install_job *next;
    unsigned refs;
    enum install_job_stage stage;
    bool ended;
    struct capture log;
    pthread_cond_t changed;
};

/* At start-up: those that the last daemon left going have failed. */
int install_job_recover(struct db *db, struct error *err);

/* Fails with 429 unless there is room for this many more. */
int install_job_check_room(struct service *service, size_t more, struct error *err);
/* Starts a copy of `wanted`. If it can't, the installation has failed. */
void install_job_start(const struct install_job *wanted);
/* NULL unless it is going on. */
struct install_job *install_job_find(struct service *service, const char *id);
void install_job_unref(struct install_job *job);
DEFINE_AUTO(struct install_job *, install_job_unref);

/* True once it has ended and its row says how; false at the monotonic deadline. */
bool install_job_await(struct install_job *job, int64_t deadline_ms);
/*
 * Gives 1 and the log after *position, which starts at 0; or 1 and NULL at the deadline; or 0 after
 * the end.
 */
int install_job_follow(struct install_job *job, uint64_t *position, int64_t deadline_ms,
                       json_t **text);
json_t *install_job_read_log(struct install_job *job);

/* The rest are for `work`. These three fail once it is no longer wanted. */
int install_job_check(const struct install_job *job, struct error *err);
int install_job_pause(const struct install_job *job, int64_t duration_ms, struct error *err);
int install_job_enter(struct install_job *job, enum install_job_stage stage, struct error *err);
/* Marks the installation as ready, or fails if the job is no longer wanted. */
int install_job_succeed(const struct install_job *job, struct db *tx, struct error *err);

/* A line of the daemon's own. */
PRINTF(2, 3) void install_job_log(struct install_job *job, const char *format, ...);
void install_job_log_output(struct install_job *job, const char *bytes, size_t length);
