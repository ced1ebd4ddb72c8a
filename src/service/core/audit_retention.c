#include "service/core/audit_retention.h"

#include <math.h>

#include "alcove/base/clock.h"
#include "alcove/base/log.h"
#include "alcove/base/mem.h"

/* Small batches with pauses, so that a run never waits long for the writer. */
#define BATCH 200
#define PAUSE_MS 10
#define SWEEP_EVERY_MS 3600000.0

struct audit_retention {
    struct db *db;
    int64_t age_ms;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t stop_asked;
    bool stopping;
};

/* Gives the time until the next batch. */
static int64_t delete_batch(struct audit_retention *retention)
{
    struct error err;
    int deleted = db_exec(retention->db, &err,
                          "DELETE FROM audit WHERE id IN (SELECT id FROM audit"
                          " INDEXED BY audit_by_time WHERE created_at < ? AND outcome <> 'running'"
                          " LIMIT ?)",
                          clock_wall_ms() - retention->age_ms, BATCH);

    if (deleted < 0)
        log_error("delete old audit records: %s", err.detail);
    if (deleted == BATCH)
        return PAUSE_MS;
    return (int64_t)fmin(SWEEP_EVERY_MS, (double)retention->age_ms + PAUSE_MS);
}

static bool rest_until(struct audit_retention *retention, int64_t deadline_ms)
{
    LOCK(&retention->lock);

    while (!retention->stopping &&
           clock_wait(&retention->stop_asked, &retention->lock, deadline_ms))
        continue;
    return !retention->stopping;
}

static void *sweep(void *context)
{
    struct audit_retention *retention = context;

    while (retention->age_ms > 0) {
        int64_t pause_ms = delete_batch(retention);

        if (!rest_until(retention, clock_mono_ms() + pause_ms))
            break;
    }
    return NULL;
}

struct audit_retention *audit_retention_start(struct db *db, double days, struct error *err)
{
    AUTO_FREE struct audit_retention *retention = NEW(struct audit_retention);

    *retention = (struct audit_retention){.db = db,
                                          .age_ms = (int64_t)ceil(days * 86400000),
                                          .lock = PTHREAD_MUTEX_INITIALIZER,
                                          .stop_asked = PTHREAD_COND_INITIALIZER};
    errno = pthread_create(&retention->thread, NULL, sweep, retention);
    if (errno) {
        error_fill_errno(err, "start a thread");
        return NULL;
    }
    return TAKE(retention);
}

void audit_retention_stop(struct audit_retention *retention)
{
    if (!retention)
        return;
    pthread_mutex_lock(&retention->lock);
    retention->stopping = true;
    pthread_cond_signal(&retention->stop_asked);
    pthread_mutex_unlock(&retention->lock);
    pthread_join(retention->thread, NULL);
    free(retention);
}
