#include "service/slots/monitor.h"
#include "service/slots/slot_private.h"

#include "alcove/base/log.h"
#include "alcove/base/mem.h"
#include "alcove/service/slots/capacity.h"
#include "service/core/task.h"
#include "service/slots/durable.h"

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

    if (slot->measure_at > soon)
        slot->measure_at = soon;
    monitor_watch(slot);
}

static void record_size(const struct sandbox_slot *slot, uint64_t bytes)
{
    struct error err;

    if (slot->conversation &&
        sandbox_row_set_disk_bytes(slot->service->db, slot->conversation, bytes, &err) < 0)
        log_warn("record a disk's size: %s", err.detail);
}

/* A sandbox that is not live, or has died, uses nothing. */
static void note_nothing(struct sandbox_slot *slot)
{
    LOCK(&slot->service->slots->lock);

    slot->usage = (struct sandbox_usage){0};
    slot->watched = slot->busy;
}

/* With the slot's lock held. Gives its slack. */
static uint64_t measure(struct sandbox_slot *slot)
{
    struct driver *driver = slot->service->driver;
    struct sandbox *sandbox = slot->sandbox;
    struct sandbox_usage usage;
    uint64_t stored, bytes;
    struct error gone;
    int64_t change;

    if (!sandbox || sandbox->ops->usage(sandbox, true, &usage, &gone) < 0) {
        note_nothing(slot);
        return 0;
    }
    stored = driver->ops->disk_bytes(driver, sandbox->disk);
    bytes = usage.disk_used_bytes > stored ? usage.disk_used_bytes : stored;
    change = (int64_t)(bytes - slot->disk_bytes);
    if (llabs(change) >= NOTABLE_BYTES)
        record_size(slot, bytes);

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

struct shortage {
    struct sandbox_slot *slot;
    bool disk, memory;
};

static void end_shortage(void *argument)
{
    AUTO_FREE struct shortage *shortage = argument;
    AUTO(slot_unref) struct sandbox_slot *slot = shortage->slot;

    if (shortage->disk)
        slot->service->slots->actions->free_disk_space(slot);
    if (shortage->memory)
        slot->service->slots->actions->free_memory(slot);

    LOCK(&slot->service->slots->lock);

    slot->is_evicting = false;
    slot->measure_at = clock_mono_ms() + SHORTEST_PAUSE_MS;
    monitor_watch(slot);
}

/* In a task, since the other sandboxes must be watched meanwhile. */
static void start_eviction(struct shortage wanted)
{
    struct service *service = wanted.slot->service;
    struct shortage *shortage = NEW(struct shortage);
    struct error err;

    *shortage = wanted;
    lock_take(&service->slots->lock);
    wanted.slot->is_evicting = true;
    wanted.slot->refs++;
    lock_release(&service->slots->lock);
    if (task_start(service->tasks, end_shortage, shortage, &err) < 0)
        end_shortage(shortage);
}

/* What the workspace may still store. */
static int64_t room_of(const struct capacity_scope *scopes)
{
    int64_t room = INT64_MAX;

    for (const struct capacity_scope *scope = scopes; scope < scopes + CAPACITY_SCOPES; scope++)
        if (scope->disk_bytes.limit - scope->disk_bytes.used < room)
            room = scope->disk_bytes.limit - scope->disk_bytes.used;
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
    AUTO(slot_unref) struct sandbox_slot *slot = argument;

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
    struct shortage shortage = {.slot = slot};
    int64_t pause_ms = LONGEST_PAUSE_MS;
    struct error err;

    monitor_measure(slot);
    if (capacity_measure(slot->service, slot->workspace, scopes, &err) == 0) {
        shortage.disk = take_growth(slot) && room_of(scopes) < 0;
        shortage.memory = capacity_find_memory_excess(scopes) != NULL;
        if (room_of(scopes) / FASTEST_BYTES_PER_MS < pause_ms)
            pause_ms = room_of(scopes) / FASTEST_BYTES_PER_MS;
    }
    lock_take(&slot->service->slots->lock);
    slot->measure_at =
        clock_mono_ms() + (pause_ms < SHORTEST_PAUSE_MS ? SHORTEST_PAUSE_MS : pause_ms);
    if (slot->watched)
        monitor_watch(slot);
    lock_release(&slot->service->slots->lock);
    durable_flush_later(slot);
    copy_ahead_if_due(slot);
    if (shortage.disk || shortage.memory)
        start_eviction(shortage);
}

static bool is_due(struct sandbox_slot *slot)
{
    LOCK(&slot->service->slots->lock);

    if (!slot->watched || slot->is_evicting)
        return false;
    if (slot->measure_at <= clock_mono_ms())
        return true;
    monitor_watch(slot);
    return false;
}

static int64_t do_round(void *service)
{
    AUTO(slot_unref_all) struct sandbox_slot **all = slot_ref_all(service, NULL, NULL);

    for (struct sandbox_slot **at = all; *at; at++)
        if (is_due(*at))
            check(*at);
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
