#include "service/slots/due_work.h"
#include "alcove/base/log.h"
#include "alcove/base/mem.h"
#include "service/core/task.h"
#include "service/core/wakeup.h"
#include "service/slots/slot_private.h"

#define BATCH 32

struct due_task {
    struct sandbox_slot *slot;
    due_work_fn *work;
    json_t *row;
};

static void run_task(void *argument)
{
    AUTO_FREE struct due_task *due_task = argument;
    AUTO_SLOT struct sandbox_slot *slot = due_task->slot;
    AUTO_JSON json_t *row = due_task->row;
    struct service *service = slot->service;
    struct error err;

    if (due_task->work(service, row, &err) < 0) {
        log_warn("scheduler: %s", err.detail);
        clock_sleep_ms(WAKEUP_RETRY_MS);
    }
    lock_take(&service->slots->lock);
    slot->has_due_task = false;
    lock_release(&service->slots->lock);
    service->slots->due_tasks--;
    wakeup_all(service, 0);
}

/* Gives whether it is left to a task. Without a sandbox, one may be starting or being saved. */
static bool leave_to_task(struct service *service, const json_t *row, due_work_fn *work)
{
    AUTO_SLOT struct sandbox_slot *slot = slot_find(service, doc_int(row, "conversation"));
    struct due_task *due_task;
    bool had_task, may_wait;

    if (!slot)
        return false;
    lock_take(&service->slots->lock);
    had_task = slot->has_due_task;
    may_wait = slot->sandbox ? slot->sandbox->is_distant : slot->busy || slot->idle_task;
    slot->has_due_task |= may_wait;
    lock_release(&service->slots->lock);
    if (had_task || !may_wait)
        return had_task;
    due_task = NEW(struct due_task);
    *due_task = (struct due_task){TAKE(slot), work, json_deep_copy(row)};
    service->slots->due_tasks++;
    task_start_or_run(service->tasks, run_task, due_task);
    return true;
}

unsigned due_work_batch(const struct service *service)
{
    return BATCH + service->slots->due_tasks;
}

int due_work_run(struct service *service, const json_t *rows, due_work_fn *work, int64_t *due_at,
                 struct error *err)
{
    int result = 0;

    /* Beyond a batch that is all left to tasks there may be more. */
    *due_at = json_array_size(rows) < BATCH ? CLOCK_NEVER : clock_wall_ms() + WAKEUP_RETRY_MS;
    DOC_EACH (row, rows) {
        if (doc_int(row, "due") > clock_wall_ms()) {
            *due_at = *due_at ? doc_int(row, "due") : 0;
            break;
        }
        if (leave_to_task(service, row, work))
            continue;
        if (work(service, row, err) < 0)
            result = -1;
        *due_at = 0;
    }
    return result;
}
