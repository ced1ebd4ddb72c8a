#include "service/slots/monitor.h"
#include "service/slots/slot_private.h"

#include "alcove/base/log.h"
#include "alcove/service/slots/capacity.h"
#include "service/core/task.h"
#include "service/slots/durable.h"
#include <sys/param.h>

/* It looks again before the fastest writer could use up the room that is left. */
#define FASTEST_BYTES_PER_MS (4 << 20)
#define SHORTEST_PAUSE_MS 10
#define LONGEST_PAUSE_MS 1000
#define NOTABLE_BYTES (1 << 20)
#define AHEAD_FROM_BYTES (128U << 20) /* a smaller disk is soon copied anyway */
#define AHEAD_AFTER_MS 2000           /* of idle time */

void monitor_watch(struct sandbox_slot *slot)
{
    int64_t soon = clock_mono_ms() + SHORTEST_PAUSE_MS;

    if (!slot->watched && slot->measure_at < soon)
        slot->measure_at = soon;
    slot->watched = true;
    worker_wake_at(&slot->service->slots->monitor, slot->measure_at);
}

void monitor_check_soon(struct sandbox_slot *slot)
{
    int64_t soon = clock_mono_ms() + SHORTEST_PAUSE_MS;
    LOCK(&slot->service->slots->lock);

    slot->measure_at = MIN(slot->measure_at, soon);
    monitor_watch(slot);
}

/* With the slot's lock held. Gives its slack. */
static uint64_t measure(struct sandbox_slot *slot)
{
    struct driver *driver = slot->service->driver;
    struct sandbox *sandbox = slot->sandbox;
    struct sandbox_usage usage;
    uint64_t stored, bytes;
    struct error err;
    int64_t change;

    /* A sandbox that is not live, or has died, uses nothing. */
    if (!sandbox || sandbox->ops->usage(sandbox, true, &usage, &err) < 0) {
        LOCK(&slot->service->slots->lock);

        slot->usage = (struct sandbox_usage){0};
        slot->watched = slot->busy;
        return 0;
    }
    stored = driver->ops->disk_bytes(driver, sandbox->disk);
    bytes = MAX(usage.disk_used_bytes, stored);
    change = (int64_t)(bytes - slot->disk_bytes);
    if (llabs(change) >= NOTABLE_BYTES && slot->conversation &&
        sandbox_row_set_disk_bytes(slot->service->db, slot->conversation, bytes, &err) < 0)
        log_warn("record a disk's size: %s", err.detail);

    LOCK(&slot->service->slots->lock);

    if (llabs(change) >= NOTABLE_BYTES)
        slot->disk_bytes = bytes;
    slot->usage = usage;
    slot->unwritten_bytes = bytes - stored;
    slot->slack_bytes = bytes - usage.disk_used_bytes;
    slot->grew |= change >= NOTABLE_BYTES;
    if (slot->grew || slot->busy || (usage.processes && !slot->paused))
        monitor_watch(slot);
    else
        slot->watched = false;
    return slot->slack_bytes;
}

void monitor_measure(struct sandbox_slot *slot)
{
    struct sandbox *sandbox;

    if (!slot_try_lock(slot))
        return;
    sandbox = slot->sandbox;
    if (!sandbox || !sandbox->ops->is_flushing || !sandbox->ops->is_flushing(sandbox))
        measure(slot);
    slot_unlock(slot);
}

void monitor_trim(struct sandbox_slot *slot)
{
    struct error err;

    if (measure(slot) < MONITOR_NOTABLE_SLACK)
        return;
    if (slot->sandbox->ops->flush(slot->sandbox, &err) < 0)
        log_warn("give a disk's free space back: %s", err.detail);
    measure(slot);
}

/* Gives whether its disk has grown since this was last asked. */
static bool take_growth(struct sandbox_slot *slot)
{
    LOCK(&slot->service->slots->lock);
    bool grew = slot->grew;

    slot->grew = false;
    return grew;
}

void monitor_accept(struct sandbox_slot *slot)
{
    measure(slot);
    take_growth(slot);
}

/* In a task, since the other sandboxes must be watched meanwhile. */
static void end_shortage(void *argument)
{
    AUTO_SLOT struct sandbox_slot *slot = argument;

    if (slot->lacks_disk)
        slot->service->slots->actions->free_disk_space(slot);
    if (slot->lacks_memory)
        slot->service->slots->actions->free_memory(slot);

    LOCK(&slot->service->slots->lock);

    slot->lacks_disk = slot->lacks_memory = false;
    slot->measure_at = clock_mono_ms() + SHORTEST_PAUSE_MS;
    monitor_watch(slot);
}

/* What the workspace may still store. */
static int64_t room_of(const struct capacity_scope *scopes)
{
    int64_t room = INT64_MAX;

    for (const struct capacity_scope *scope = scopes; scope < scopes + CAPACITY_SCOPES; scope++)
        room = MIN(room, scope->disk_bytes.limit - scope->disk_bytes.used);
    return room;
}

/* With the registry's lock held. */
static bool wants_copy_ahead(const struct sandbox_slot *slot)
{
    return slot->sandbox && slot->conversation && !slot->busy &&
           slot->disk_bytes >= AHEAD_FROM_BYTES && slot->copied_ahead_for != slot->used_at;
}

static void copy_ahead(void *argument)
{
    AUTO_SLOT struct sandbox_slot *slot = argument;

    slot->service->slots->actions->copy_ahead(slot);
}

/* A large disk is copied while it is idle, so that the next turn's snapshot has little to add. */
static void copy_ahead_if_due(struct sandbox_slot *slot)
{
    LOCK(&slot->service->slots->lock);

    if (!wants_copy_ahead(slot))
        return;
    monitor_watch(slot);
    if (clock_wall_ms() < slot->used_at + AHEAD_AFTER_MS)
        return;
    slot->copied_ahead_for = slot->used_at;
    if (task_start(slot->service->tasks, copy_ahead, slot, &(struct error){0}) == 0)
        slot->refs++;
}

static void check(struct sandbox_slot *slot)
{
    struct capacity_scope scopes[CAPACITY_SCOPES];
    bool lacks_disk = false, lacks_memory = false;
    int64_t pause_ms = LONGEST_PAUSE_MS;
    struct error err;

    monitor_measure(slot);
    if (capacity_measure(slot->service, slot->workspace, scopes, &err) == 0) {
        lacks_disk = take_growth(slot) && room_of(scopes) < 0;
        lacks_memory = capacity_find_memory_excess(scopes) != NULL;
        pause_ms = MIN(pause_ms, room_of(scopes) / FASTEST_BYTES_PER_MS);
    }
    lock_take(&slot->service->slots->lock);
    slot->measure_at = clock_mono_ms() + MAX(pause_ms, SHORTEST_PAUSE_MS);
    slot->lacks_disk = lacks_disk;
    slot->lacks_memory = lacks_memory;
    if (slot->watched)
        monitor_watch(slot);
    lock_release(&slot->service->slots->lock);
    durable_flush_later(slot);
    copy_ahead_if_due(slot);
    if (lacks_disk || lacks_memory)
        task_start_or_run(slot->service->tasks, end_shortage, slot_ref_again(slot));
}

static bool is_due(struct sandbox_slot *slot)
{
    LOCK(&slot->service->slots->lock);

    if (!slot->watched || slot->lacks_disk || slot->lacks_memory)
        return false;
    if (slot->measure_at <= clock_mono_ms())
        return true;
    monitor_watch(slot);
    return false;
}

static int64_t do_round(void *service)
{
    struct sandbox_slot **all = slot_ref_all(service, NULL, NULL);

    for (struct sandbox_slot **at = all; *at; at++)
        if (is_due(*at))
            check(*at);
    slot_unref_all(all);
    clock_sleep_ms(SHORTEST_PAUSE_MS);
    return CLOCK_NEVER;
}

int monitor_start(struct service *service, struct error *err)
{
    return worker_start(&service->slots->monitor, "the monitor", do_round, service, err);
}

void monitor_stop(struct service *service)
{
    if (service->slots)
        worker_stop(&service->slots->monitor);
}
