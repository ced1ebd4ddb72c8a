/*
 * A background thread that sleeps until it is due, runs a round, and sleeps again. Its lock is held
 * only inside these functions and never during a round, so they may be called under any other lock;
 * but worker_stop() waits for the round.
 */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#include "alcove/base/clock.h"
#include "alcove/base/error.h"
#include "alcove/base/lock.h"

/* Gives when the next round is due: a monotonic time, 0 for at once, or CLOCK_NEVER. */
typedef int64_t worker_round_fn(void *data);

/* A member of its owner. Only worker.c looks inside. */
struct worker {
    worker_round_fn *round;
    void *data;
    pthread_t thread;
    bool started;

    struct lock lock; /* for what follows */
    pthread_cond_t changed;
    int64_t due_at;
    bool stopping;
};

#define WORKER_INIT(first_due_at)                         \
    ((struct worker){.lock = LOCK_INIT(LOCK_WORKER),      \
                     .changed = PTHREAD_COND_INITIALIZER, \
                     .due_at = (first_due_at)})

/* `name` completes "start ..." in the error. */
int worker_start(struct worker *worker, const char *name, worker_round_fn *round, void *data,
                 struct error *err);
/*
 * A round will begin by this time, or as soon after as the present one ends. Only the earliest time
 * is kept, so each round must work out again when the next is due. It may be called before the
 * start and after the stop.
 */
void worker_wake_at(struct worker *worker, int64_t due_at);
/* For a long round, which should end early. */
bool worker_is_stopping(struct worker *worker);
/* Waits for the present round, and begins no other. It need not have been started. */
void worker_stop(struct worker *worker);
