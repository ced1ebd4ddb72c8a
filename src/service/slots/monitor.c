#include "service/slots/monitor.h"

#include "alcove/base/clock.h"
#include "alcove/base/log.h"
#include "alcove/base/mem.h"
#include "alcove/service/core/notice.h"
#include "alcove/service/slots/capacity.h"
#include "alcove/service/snapshots/snapshot.h"
#include "service/core/task.h"
#include "service/lifecycle/lifecycle.h"
#include "service/lifecycle/reclaim.h"
#include "service/slots/durable.h"

/* It looks again before the fastest writer could use up the room that is left. */
#define FASTEST_BYTES_PER_MS (4 << 20)
#define SHORTEST_PAUSE_MS 10
#define LONGEST_PAUSE_MS 1000
#define NOTABLE_BYTES (1 << 20)

struct monitor {
    pthread_t thread;
    pthread_mutex_t evicting; /* so that two tasks don't each make room for the same shortage */

    /* Under the registry's lock. */
    pthread_cond_t changed;
    int64_t due_at; /* monotonic */
    bool ending;
};

void monitor_watch(struct sandbox_slot *slot)
{
    struct monitor *monitor = slot->service->monitor;
    int64_t soon = clock_mono_ms() + SHORTEST_PAUSE_MS;

    if (!slot->watched && slot->measure_at < soon)
        slot->measure_at = soon;
    slot->watched = true;
    if (slot->measure_at < monitor->due_at) {
        monitor->due_at = slot->measure_at;
        pthread_cond_signal(&monitor->changed);
    }
}

void monitor_look_soon(struct sandbox_slot *slot)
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

    if (slot->conversation && db_exec(slot->service->db, &err,
                                      "UPDATE sandboxes SET disk_bytes = ? WHERE conversation = ?",
                                      (int64_t)bytes, slot->conversation) < 0)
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

    if (pthread_mutex_trylock(&slot->lock) != 0)
        return;
    sandbox = slot->sandbox;
    if (!sandbox || !sandbox->ops->is_flushing || !sandbox->ops->is_flushing(sandbox))
        measure(slot);
    pthread_mutex_unlock(&slot->lock);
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

static void stop_writer(struct sandbox_slot *slot, const struct error *why)
{
    AUTO_JSON json_t *notices = json_array();

    log_warn("stopping a sandbox in \"%s\" that is writing: %s", slot->workspace, why->detail);
    notice_add(notices, "storage_full",
               "The sandbox was stopped while it was writing, since %s. Its files are kept; "
               "delete some before writing more.",
               why->detail);
    lifecycle_stop_because(slot, notices);
}

/* It is frozen while room is made, which can take longer than filling the reserve would. */
static void relieve_disk(struct sandbox_slot *slot)
{
    SLOT_LOCK(slot);
    struct sandbox *sandbox = slot->sandbox;
    struct error err;
    bool frozen;

    if (!sandbox)
        return;
    frozen = !slot->paused && sandbox->ops->pause(sandbox, &err) == 0;
    monitor_trim(slot);
    take_growth(slot);
    if (make_room(slot->service, slot->workspace, 0, &err) < 0 ||
        (frozen && sandbox->ops->resume(sandbox, &err) < 0))
        stop_writer(slot, &err);
}

static const struct capacity_scope *find_crowded(const struct capacity_scope *scopes)
{
    for (const struct capacity_scope *scope = scopes; scope < scopes + CAPACITY_SCOPES; scope++)
        if (scope->memory_bytes.used > scope->memory_bytes.limit)
            return scope;
    return NULL;
}

static void relieve_memory(const struct sandbox_slot *slot)
{
    struct service *service = slot->service;
    struct capacity_scope scopes[CAPACITY_SCOPES];
    const struct capacity_scope *crowded = NULL;
    struct error err;
    int freed = 1;

    if (pthread_mutex_trylock(&service->monitor->evicting) != 0)
        return;
    while (freed > 0 && capacity_measure(service, slot->workspace, scopes, &err) == 0 &&
           (crowded = find_crowded(scopes)))
        freed = reclaim_sandbox(service, crowded->workspace, RECLAIM_MEMORY, &err);
    pthread_mutex_unlock(&service->monitor->evicting);
    if (freed == 0)
        reclaim_largest(service, crowded->workspace, crowded->memory_bytes.limit);
}

struct relief {
    struct sandbox_slot *slot;
    bool disk, memory;
};

static void relieve(void *argument)
{
    AUTO_FREE struct relief *relief = argument;
    AUTO(slot_unref) struct sandbox_slot *slot = relief->slot;

    if (relief->disk)
        relieve_disk(slot);
    if (relief->memory)
        relieve_memory(slot);

    LOCK(&slot->service->slots->lock);

    slot->relieving = false;
    slot->measure_at = clock_mono_ms() + SHORTEST_PAUSE_MS;
    monitor_watch(slot);
}

/* In a task, since the other sandboxes must be watched meanwhile. */
static void start_relief(struct relief wanted)
{
    struct service *service = wanted.slot->service;
    struct relief *relief = NEW(struct relief);
    struct error err;

    *relief = wanted;
    pthread_mutex_lock(&service->slots->lock);
    wanted.slot->relieving = true;
    wanted.slot->holders++;
    pthread_mutex_unlock(&service->slots->lock);
    if (task_start(service->tasks, relieve, relief, &err) < 0)
        relieve(relief);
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

static void check(struct sandbox_slot *slot)
{
    struct capacity_scope scopes[CAPACITY_SCOPES];
    struct relief relief = {.slot = slot};
    int64_t pause_ms = LONGEST_PAUSE_MS;
    struct error err;

    monitor_measure(slot);
    if (capacity_measure(slot->service, slot->workspace, scopes, &err) == 0) {
        relief.disk = take_growth(slot) && room_of(scopes) < 0;
        relief.memory = find_crowded(scopes) != NULL;
        if (room_of(scopes) / FASTEST_BYTES_PER_MS < pause_ms)
            pause_ms = room_of(scopes) / FASTEST_BYTES_PER_MS;
    }
    pthread_mutex_lock(&slot->service->slots->lock);
    slot->measure_at =
        clock_mono_ms() + (pause_ms < SHORTEST_PAUSE_MS ? SHORTEST_PAUSE_MS : pause_ms);
    if (slot->watched)
        monitor_watch(slot);
    pthread_mutex_unlock(&slot->service->slots->lock);
    durable_flush_later(slot);
    snapshot_copy_ahead(slot);
    if (relief.disk || relief.memory)
        start_relief(relief);
}

static bool is_due(struct sandbox_slot *slot)
{
    LOCK(&slot->service->slots->lock);

    if (!slot->watched || slot->relieving)
        return false;
    if (slot->measure_at <= clock_mono_ms())
        return true;
    monitor_watch(slot);
    return false;
}

static void do_round(struct service *service)
{
    AUTO(slot_unref_all) struct sandbox_slot **all = slot_ref_all(service);

    for (struct sandbox_slot **at = all; *at; at++)
        if (is_due(*at))
            check(*at);
}

/* False at the daemon's end. */
static bool await_round(struct service *service)
{
    struct monitor *monitor = service->monitor;
    int64_t earliest = clock_mono_ms() + SHORTEST_PAUSE_MS;
    LOCK(&service->slots->lock);

    while (!monitor->ending && clock_wait(&monitor->changed, &service->slots->lock,
                                          monitor->due_at < earliest ? earliest : monitor->due_at))
        continue;
    monitor->due_at = CLOCK_NEVER;
    return !monitor->ending;
}

static void *keep_watch(void *service)
{
    while (await_round(service))
        do_round(service);
    return NULL;
}

int monitor_start(struct service *service, struct error *err)
{
    service->monitor = NEW(struct monitor);
    *service->monitor = (struct monitor){.evicting = PTHREAD_MUTEX_INITIALIZER,
                                         .changed = PTHREAD_COND_INITIALIZER,
                                         .due_at = CLOCK_NEVER};
    errno = pthread_create(&service->monitor->thread, NULL, keep_watch, service);
    if (!errno)
        return 0;
    error_fill_errno(err, "start the monitor");
    free(TAKE(service->monitor));
    return -1;
}

void monitor_stop(struct service *service)
{
    if (!service->monitor)
        return;
    pthread_mutex_lock(&service->slots->lock);
    service->monitor->ending = true;
    pthread_cond_signal(&service->monitor->changed);
    pthread_mutex_unlock(&service->slots->lock);
    pthread_join(service->monitor->thread, NULL);
}
