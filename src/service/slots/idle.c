/*
 * A round only finds what is due. Each change of state runs in a task of its own, which decides
 * again with the slot's lock held, so that a slow one holds up no other.
 */
#include "service/slots/idle.h"
#include "alcove/base/log.h"
#include "service/core/task.h"
#include "service/core/wakeup.h"
#include "service/slots/slot_private.h"
#include <math.h>
#include <sys/param.h>

#define MAX_TASKS 8
#define MAX_DISTANT_TASKS 64 /* beside those: they only wait, for another host */
#define DRAIN_POLL_MS 10
/* Of one core, or of the sandbox's limit if that is less. A server that only polls stays below. */
#define BUSY_SHARE 0.01
/* Over less time, a program that waits for a core could be taken for one that sleeps. */
#define SHORTEST_PERIOD_MS 1000

enum step {
    NOTHING,
    MEASURE,
    PAUSE,
    STOP
};

/* The latest time for which computing counts as use. */
static int64_t last_counted(const struct sandbox_slot *slot, int64_t rest_ms)
{
    return slot->called_at + slot->config->busy_ttl_ms - rest_ms;
}

/*
 * With the registry's lock held: gives when its programs must be measured, or 0 if they need not
 * be. Until it gives 0, the sandbox is not idle. `rest_ms` is first_delay(), and the first period
 * is the second half of that, which leaves a server's start out.
 */
static int64_t measure_due_at(const struct sandbox_slot *slot, int64_t rest_ms)
{
    if (slot->paused || slot->load.is_idle || slot->used_at >= last_counted(slot, rest_ms))
        return 0;
    if (!slot->load.since)
        return slot->used_at + rest_ms / 2;
    return MAX(slot->used_at + rest_ms, slot->load.since + SHORTEST_PERIOD_MS);
}

static bool has_computed(const struct config *config, const struct slot_load *before,
                         uint64_t cpu_us, int64_t now)
{
    double cores = fmin(config->resources.cpu_cores, 1);
    double period_us = (double)(now - before->since) * 1000;

    return (double)cpu_us - (double)before->cpu_us >= period_us * cores * BUSY_SHARE;
}

bool idle_is_computing(struct service *service, int64_t conversation, const struct config *config)
{
    AUTO_SLOT struct sandbox_slot *slot = slot_find(service, conversation);
    AUTO(sandbox_unref)
    struct sandbox *sandbox = slot ? slot_ref_sandbox(slot) : NULL;
    struct slot_load before = {.since = clock_wall_ms()};
    struct sandbox_activity seen;
    struct error gone; /* and then it computes nothing */

    if (!sandbox || sandbox->ops->activity(sandbox, &seen, &gone) < 0)
        return false;
    before.cpu_us = seen.cpu_us;
    clock_sleep_ms(SHORTEST_PERIOD_MS);
    return sandbox->ops->activity(sandbox, &seen, &gone) == 0 &&
           has_computed(config, &before, seen.cpu_us, clock_wall_ms());
}

/* With the slot's lock held, when that time has come. */
static void measure_activity(struct sandbox_slot *slot, int64_t rest_ms)
{
    struct sandbox_activity seen = {0};
    int64_t asked_at = clock_wall_ms();
    struct error gone; /* and then it computes nothing */

    slot->sandbox->ops->activity(slot->sandbox, &seen, &gone);

    LOCK(&slot->service->slots->lock);
    int64_t now = clock_wall_ms();
    bool is_first = !slot->load.since;
    bool is_idle = !seen.has_programs ||
                   (!is_first && !has_computed(slot->config, &slot->load, seen.cpu_us, now));

    if (slot->busy || slot->called_at >= asked_at) /* it was used meanwhile */
        return;
    if (!is_idle && !is_first)
        slot->used_at = MIN(now, last_counted(slot, rest_ms));
    slot->load = (struct slot_load){now, seen.cpu_us, is_idle};
}

/* The idle time after which each step is due, or 0. The rest is its disk's deadline. */
static void read_delays(const struct sandbox_slot *slot, int64_t after_ms[STOP + 1])
{
    const struct config *config = slot->config;
    int64_t idle_ms = config_idle_ms(config, slot->desktop_used);
    enum step when_idle = config_frees_when_idle(config) ? STOP : PAUSE;

    after_ms[PAUSE] = config->ttl_ms;
    after_ms[STOP] = config->idle_reclaim_ms;
    if (config->persistence.enabled && idle_ms < after_ms[when_idle])
        after_ms[when_idle] = idle_ms;
    if (slot->paused)
        after_ms[PAUSE] = 0;
}

/* The idle time after which a running sandbox is paused or stopped, whichever comes first. */
static int64_t first_delay(const struct sandbox_slot *slot)
{
    int64_t after_ms[STOP + 1] = {0};

    read_delays(slot, after_ms);
    return MIN(after_ms[PAUSE], after_ms[STOP]);
}

/* With the registry's lock held: the furthest step that is due, or else the next, and its time. */
static enum step next_step(const struct sandbox_slot *slot, int64_t *due_at)
{
    int64_t after_ms[STOP + 1] = {0}, now = clock_wall_ms(), measure_at;
    enum step next = NOTHING;

    *due_at = CLOCK_NEVER;
    if (!slot->sandbox || slot->busy)
        return NOTHING;
    /* A one-shot's sandbox goes here, so that its reply need not wait for that. */
    if (!slot->conversation || slot->service->stopping) {
        *due_at = 0;
        return STOP;
    }
    read_delays(slot, after_ms);
    for (enum step step = PAUSE; step <= STOP; step++) {
        int64_t at = slot->used_at + after_ms[step];

        if (after_ms[step] && (at <= *due_at || at <= now)) {
            *due_at = at;
            next = step;
        }
    }
    if ((measure_at = measure_due_at(slot, first_delay(slot)))) {
        *due_at = measure_at;
        next = MEASURE;
    }
    *due_at = MAX(*due_at, MAX(slot->retry_at, slot->kept_until));
    return next;
}

void idle_schedule(const struct sandbox_slot *slot)
{
    int64_t due_at;

    if (next_step(slot, &due_at) != NOTHING)
        wakeup_one(slot->service, SERVICE_SANDBOXES, due_at);
}

static enum step due_step(struct sandbox_slot *slot)
{
    LOCK(&slot->service->slots->lock);
    int64_t due_at;
    enum step step = next_step(slot, &due_at);

    return due_at <= clock_wall_ms() ? step : NOTHING;
}

static int do_due_step(struct sandbox_slot *slot, struct error *err)
{
    const struct slot_actions *actions = slot->service->slots->actions;
    SLOT_LOCK(slot);
    enum step step = due_step(slot);
    int result = 0;

    if (step == MEASURE) {
        measure_activity(slot, first_delay(slot));
        return 0;
    }
    if (step != NOTHING)
        result = (step == PAUSE ? actions->pause : actions->stop)(slot, err);
    /* A pause that could not be made durable has frozen the sandbox all the same. */
    if (step == PAUSE)
        slot_note_pause(slot, true);
    if (result < 0 || !slot->conversation || slot_is_busy(slot) || slot->service->stopping)
        return result;
    return actions->expire(slot, err);
}

static void postpone(struct sandbox_slot *slot)
{
    struct error err;

    /* If this fails too, the pause keeps the scheduler from spinning. */
    if (sandbox_row_postpone_expiry(slot->service->db, slot->conversation, &err) < 0)
        clock_sleep_ms(WAKEUP_RETRY_MS);
    lock_take(&slot->service->slots->lock);
    slot->retry_at = clock_wall_ms() + WAKEUP_RETRY_MS;
    lock_release(&slot->service->slots->lock);
}

static void run_task(void *argument)
{
    struct sandbox_slot *slot = argument;
    struct service *service = slot->service;
    atomic_uint *tasks;
    struct error err;

    if (do_due_step(slot, &err) < 0) {
        log_warn("look after an idle sandbox: %s", err.detail);
        postpone(slot);
    }
    lock_take(&service->slots->lock);
    tasks = slot->idle_task;
    slot->idle_task = NULL;
    lock_release(&service->slots->lock);
    slot_unref(slot);
    --*tasks;
    wakeup_one(service, SERVICE_SANDBOXES, 0);
}

/* With the registry's lock held. A task that ends makes the scheduler look again. */
static bool reserve(struct sandbox_slot *slot, const char *disk)
{
    bool is_distant = disk && text_starts(disk, SANDBOX_REMOTE_PREFIX);
    unsigned most = is_distant ? MAX_DISTANT_TASKS : MAX_TASKS;
    atomic_uint *tasks = &slot->service->slots->idle_tasks[is_distant];

    /* A save that waits for an object store is not counted. */
    if (slot->idle_task || *tasks >= most + slot->service->archives->saves)
        return false;
    slot->idle_task = tasks;
    ++*slot->idle_task;
    slot->refs++;
    return true;
}

/* Gives the number of live sandboxes. */
static unsigned find_idle(struct service *service, int64_t *due_at)
{
    struct slot_registry *all = service->slots;
    struct sandbox_slot *due[MAX_TASKS + MAX_DISTANT_TASKS];
    int64_t now = clock_wall_ms(), next;
    unsigned count = 0, live = 0;

    *due_at = CLOCK_NEVER;
    lock_take(&all->lock);
    SLOT_EACH (slot, all) {
        live += slot->sandbox || slot->busy;
        next_step(slot, &next);
        if (next > now && next < *due_at)
            *due_at = next;
        else if (next <= now && count < COUNT_OF(due) && reserve(slot, slot->sandbox->disk))
            due[count++] = slot;
    }
    lock_release(&all->lock);
    while (count)
        task_start_or_run(service->tasks, run_task, due[--count]);
    return live;
}

static void start_expiry(struct service *service, const json_t *row)
{
    AUTO_SLOT struct sandbox_slot *slot =
        slot_ref(service, doc_text(row, "workspace"), doc_int(row, "conversation"));
    bool reserved;

    lock_take(&service->slots->lock);
    reserved = !slot->busy && reserve(slot, doc_text(row, "disk"));
    /* A call is waking it, or is about to fail to. */
    if (slot->busy)
        wakeup_one(service, SERVICE_SANDBOXES, clock_wall_ms() + WAKEUP_RETRY_MS);
    lock_release(&service->slots->lock);
    if (reserved)
        task_start_or_run(service->tasks, run_task, slot);
}

int idle_expiry_round(struct service *service, int64_t *due_at, struct error *err)
{
    AUTO_JSON json_t *rows =
        db_rows(service->db, err,
                "SELECT conversation, workspace, disk, due_at AS due"
                " FROM sandboxes JOIN conversations ON serial = conversation"
                " WHERE due_at IS NOT NULL ORDER BY due_at LIMIT ?",
                2 * MAX_TASKS + service->slots->idle_tasks[true] + service->archives->saves);

    DOC_EACH (row, rows) {
        if (doc_int(row, "due") > clock_wall_ms()) {
            *due_at = doc_int(row, "due");
            break;
        }
        start_expiry(service, row);
    }
    return rows ? 0 : -1;
}

int idle_round(struct service *service, int64_t *due_at, struct error *err)
{
    (void)err;
    find_idle(service, due_at);
    return 0;
}

void idle_drain(struct service *service)
{
    while (find_idle(service, &(int64_t){0}) > 0)
        clock_sleep_ms(DRAIN_POLL_MS);
}
