#include "service/daemon/scheduler.h"

#include "alcove/base/log.h"
#include "alcove/service/e2b/e2b_sandbox.h"
#include "alcove/service/e2b/watcher.h"
#include "alcove/service/execution/run_store.h"
#include "alcove/service/execution/turn.h"
#include "alcove/service/files/link.h"
#include "alcove/service/slots/usage_history.h"
#include "alcove/service/storage/garbage.h"
#include "service/core/task.h"
#include "service/core/wakeup.h"
#include "service/install/skill_set_cleanup.h"
#include "service/slots/idle.h"

static int collect_garbage(struct service *service, int64_t *due_at, struct error *err)
{
    *due_at = CLOCK_NEVER;
    return garbage_collect(service, err);
}

static int sweep_watchers(struct service *service, int64_t *due_at, struct error *err)
{
    (void)err;
    *due_at = CLOCK_NEVER;
    watcher_sweep(service);
    return 0;
}

/* Deleted rows are overwritten in the database, but its log has their pages as they were. */
static int scrub_log(struct service *service, int64_t *due_at, struct error *err)
{
    int emptied;

    *due_at = service->scrub_at;
    if (*due_at > clock_wall_ms())
        return 0;
    service->scrub_at = *due_at = CLOCK_NEVER;
    emptied = db_flush(service->db, err);
    if (emptied == 0)
        log_info("deleted rows stay in the database's log while readers hold it");
    if (emptied <= 0)
        wakeup_for_scrub(service);
    return emptied;
}

static const struct round {
    enum service_scheduler scheduler;
    int (*run)(struct service *, int64_t *due_at, struct error *);
} rounds[] = {
    {SERVICE_SANDBOXES, idle_round},   {SERVICE_SANDBOXES, idle_expiry_round},
    {SERVICE_TURNS, turn_end_idle},    {SERVICE_FILES, run_store_expire},
    {SERVICE_FILES, link_expire},      {SERVICE_FILES, skill_set_cleanup},
    {SERVICE_FILES, collect_garbage},  {SERVICE_FILES, scrub_log},
    {SERVICE_E2B, e2b_sandbox_expire}, {SERVICE_E2B, usage_history_round},
    {SERVICE_E2B, sweep_watchers},
};

/* A daemon that is stopping only stops its sandboxes. */
static int64_t run_rounds(void *data)
{
    const struct scheduler *scheduler = data;
    struct service *service = scheduler->service;

    for (const struct round *round = rounds; round < rounds + COUNT_OF(rounds); round++) {
        int64_t due_at = CLOCK_NEVER;
        struct error err;

        if (scheduler != &service->schedulers[round->scheduler] ||
            (service->stopping && round->run != idle_round))
            continue;
        if (round->run(service, &due_at, &err) < 0) {
            log_warn("scheduler: %s", err.detail);
            due_at = clock_wall_ms() + WAKEUP_RETRY_MS;
        }
        wakeup_one(service, round->scheduler, due_at);
    }
    return CLOCK_NEVER;
}

static void sweep(void *service)
{
    struct error err;

    if (garbage_sweep(service, &err) < 0 && !((struct service *)service)->stopping)
        log_warn("remove what a crash left: %s", err.detail);
}

int scheduler_start(struct service *service, struct error *err)
{
    for (size_t i = 0; i < SERVICE_SCHEDULERS; i++)
        if (worker_start(&service->schedulers[i].worker, "a scheduler", run_rounds,
                         &service->schedulers[i], err) < 0)
            return -1;
    return task_start(service->tasks, sweep, service, err);
}

void scheduler_stop(struct service *service)
{
    if (service->slots)
        idle_drain(service);
    for (size_t i = 0; i < SERVICE_SCHEDULERS; i++)
        worker_stop(&service->schedulers[i].worker);
}
