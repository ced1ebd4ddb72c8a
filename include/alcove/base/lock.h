/* Mutexes, and the one order in which a thread may wait for them. Test builds abort on any other.
 */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#include "alcove/base/scope.h"

enum lock_rank {
    LOCK_UNSET,

    /* One conversation's, held across slow work. */
    LOCK_TOOL_EDIT,
    LOCK_DISK_COPY,
    LOCK_SLOT,
    LOCK_OUTPUTS,
    LOCK_CONTEXTS,
    LOCK_REMOTE_SANDBOX,
    LOCK_LOCAL_DISK,
    LOCK_KEEPER,

    /* Held across work in the database. */
    LOCK_E2B_SIGNERS,
    LOCK_KEY_ROTATION,
    LOCK_EGRESS_LOG_BATCH,
    LOCK_DB_WRITER,

    /* The service's registries, and what is in them. Denials are reported to a run. */
    LOCK_TERMINALS,
    LOCK_WATCHERS,
    LOCK_TICKETS,
    LOCK_INSTALL_JOBS,
    LOCK_URL_DOWNLOADS,
    LOCK_OUTPUT_LISTING,
    LOCK_SLOTS,
    LOCK_DENIALS,
    LOCK_RUNS,
    LOCK_RUN,
    LOCK_CONSOLE,

    /* The drivers'. */
    LOCK_POOL,
    LOCK_INTERPRETERS,
    LOCK_LOCAL_LANGUAGES,
    LOCK_LOCAL_SANDBOX,
    LOCK_DIAGNOSTICS,
    LOCK_NODES,
    LOCK_NODE,
    LOCK_REMOTE_CACHE,
    LOCK_AGENT_LINK,
    LOCK_MASK,

    /* The stores'. */
    LOCK_BLOB_READERS,
    LOCK_BLOB_WORKER,
    LOCK_S3,
    LOCK_VAULT,
    LOCK_DB_READERS,

    /* The gateway's and the HTTP server's. */
    LOCK_FETCH,
    LOCK_RESOLVER,
    LOCK_REACTOR,
    LOCK_EGRESS_LOG,
    LOCK_CONN_LIMIT,
    LOCK_THROTTLE,
    LOCK_TLS_IDENTITY,

    /* These may be taken under any other. */
    LOCK_TASKS,
    LOCK_WORKER,
};

struct lock {
    pthread_mutex_t mutex;
    enum lock_rank rank;
};

#define LOCK_INIT(rank)                   \
    {                                     \
        PTHREAD_MUTEX_INITIALIZER, (rank) \
    }

/* Gives it; or NULL, for an error-checking mutex that this thread has already. */
struct lock *lock_take(struct lock *lock);
/*
 * It never waits, so it may go against the order, which then goes on from this lock. That is how a
 * thread with one slot's lock stops another, idle, sandbox.
 */
bool lock_try(struct lock *lock);
void lock_release(struct lock *lock);
/* Waits once on the condition. False when the monotonic deadline has passed. */
bool lock_wait(pthread_cond_t *condition, struct lock *lock, int64_t deadline_ms);

/* For a lock of another type: before waiting for it, and on releasing it. */
void lock_note_take(const void *lock, enum lock_rank rank);
void lock_note_release(const void *lock);

DEFINE_AUTO(struct lock *, lock_release);

/* Holds it until the end of the enclosing block. */
#define LOCK(which) \
    AUTO(lock_release) __attribute__((unused)) struct lock *locked = lock_take(which)
