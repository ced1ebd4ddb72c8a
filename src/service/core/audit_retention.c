#include "service/core/audit_retention.h"

#include <math.h>

#include "alcove/base/log.h"
#include "alcove/service/core/service.h"

/* Small batches with pauses, so that a run never waits long for the writer. */
#define BATCH 200
#define PAUSE_MS 10
#define SWEEP_EVERY_MS 3600000.0

int64_t audit_retention_round(void *data)
{
    const struct service *service = data;
    double age_ms = ceil(doc_number(service->options, "audit.retention_days") * 86400000);
    struct error err;
    int deleted;

    if (age_ms <= 0)
        return CLOCK_NEVER;
    deleted = db_exec(service->db, &err,
                      "DELETE FROM audit WHERE id IN (SELECT id FROM audit"
                      " INDEXED BY audit_by_time WHERE created_at < ? AND outcome <> 'running'"
                      " LIMIT ?)",
                      clock_wall_ms() - (int64_t)age_ms, BATCH);
    if (deleted < 0)
        log_error("delete old audit records: %s", err.detail);
    return clock_mono_ms() +
           (deleted == BATCH ? PAUSE_MS : (int64_t)fmin(SWEEP_EVERY_MS, age_ms + PAUSE_MS));
}
