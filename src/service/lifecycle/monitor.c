#include "service/lifecycle/monitor.h"

#include "alcove/base/clock.h"
#include "alcove/base/log.h"
#include "alcove/base/mem.h"
#include "alcove/service/core/notice.h"
#include "alcove/service/lifecycle/capacity.h"
#include "alcove/service/snapshots/snapshot.h"
#include "service/core/task.h"
#include "service/lifecycle/durable.h"
#include "service/lifecycle/lifecycle.h"
#include "service/lifecycle/reclaim.h"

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

void monitor_watch(struct computer *computer)
{
    struct monitor *monitor = computer->service->monitor;
    int64_t soon = clock_mono_ms() + SHORTEST_PAUSE_MS;

    if (!computer->watched && computer->measure_at < soon)
        computer->measure_at = soon;
    computer->watched = true;
    if (computer->measure_at < monitor->due_at) {
        monitor->due_at = computer->measure_at;
        pthread_cond_signal(&monitor->changed);
    }
}

void monitor_look_soon(struct computer *computer)
{
    int64_t soon = clock_mono_ms() + SHORTEST_PAUSE_MS;
    LOCK(&computer->service->computers->lock);

    if (computer->measure_at > soon)
        computer->measure_at = soon;
    monitor_watch(computer);
}

static void record_size(const struct computer *computer, uint64_t bytes)
{
    struct error err;

    if (computer->conversation &&
        db_exec(computer->service->db, &err,
                "UPDATE sandboxes SET disk_bytes = ? WHERE conversation = ?", (int64_t)bytes,
                computer->conversation) < 0)
        log_warn("record a disk's size: %s", err.detail);
}

/* A sandbox that is not live, or has died, uses nothing. */
static void note_nothing(struct computer *computer)
{
    LOCK(&computer->service->computers->lock);

    computer->usage = (struct sandbox_usage){0};
    computer->watched = computer->busy;
}

/* With the computer's lock held. Gives its slack. */
static uint64_t measure(struct computer *computer)
{
    struct driver *driver = computer->service->driver;
    struct sandbox *sandbox = computer->sandbox;
    struct sandbox_usage usage;
    uint64_t stored, bytes;
    struct error gone;
    int64_t change;

    if (!sandbox || sandbox->ops->usage(sandbox, true, &usage, &gone) < 0) {
        note_nothing(computer);
        return 0;
    }
    stored = driver->ops->disk_bytes(driver, sandbox->disk);
    bytes = usage.disk_used_bytes > stored ? usage.disk_used_bytes : stored;
    change = (int64_t)(bytes - computer->disk_bytes);
    if (llabs(change) >= NOTABLE_BYTES)
        record_size(computer, bytes);

    LOCK(&computer->service->computers->lock);

    if (llabs(change) >= NOTABLE_BYTES)
        computer->disk_bytes = bytes;
    computer->usage = usage;
    computer->unwritten_bytes = bytes - stored;
    computer->slack_bytes = bytes - usage.disk_used_bytes;
    computer->grew |= change >= NOTABLE_BYTES;
    if (computer->grew || computer->busy || (usage.processes && !computer->paused))
        monitor_watch(computer);
    else
        computer->watched = false;
    return computer->slack_bytes;
}

void monitor_measure(struct computer *computer)
{
    struct sandbox *sandbox;

    if (pthread_mutex_trylock(&computer->lock) != 0)
        return;
    sandbox = computer->sandbox;
    if (!sandbox || !sandbox->ops->is_flushing || !sandbox->ops->is_flushing(sandbox))
        measure(computer);
    pthread_mutex_unlock(&computer->lock);
}

void monitor_trim(struct computer *computer)
{
    struct error err;

    if (measure(computer) < MONITOR_NOTABLE_SLACK)
        return;
    if (computer->sandbox->ops->flush(computer->sandbox, &err) < 0)
        log_warn("give a disk's free space back: %s", err.detail);
    measure(computer);
}

/* Gives whether its disk has grown since this was last asked. */
static bool take_growth(struct computer *computer)
{
    LOCK(&computer->service->computers->lock);
    bool grew = computer->grew;

    computer->grew = false;
    return grew;
}

void monitor_accept(struct computer *computer)
{
    measure(computer);
    take_growth(computer);
}

static void stop_writer(struct computer *computer, const struct error *why)
{
    AUTO_JSON json_t *notices = json_array();

    log_warn("stopping a sandbox in \"%s\" that is writing: %s", computer->workspace, why->detail);
    notice_add(notices, "storage_full",
               "The sandbox was stopped while it was writing, since %s. Its files are kept; "
               "delete some before writing more.",
               why->detail);
    lifecycle_stop_because(computer, notices);
}

/* It is frozen while room is made, which can take longer than filling the reserve would. */
static void relieve_disk(struct computer *computer)
{
    COMPUTER_LOCK(computer);
    struct sandbox *sandbox = computer->sandbox;
    struct error err;
    bool frozen;

    if (!sandbox)
        return;
    frozen = !computer->paused && sandbox->ops->pause(sandbox, &err) == 0;
    monitor_trim(computer);
    take_growth(computer);
    if (capacity_store(computer->service, computer->workspace, 0, &err) < 0 ||
        (frozen && sandbox->ops->resume(sandbox, &err) < 0))
        stop_writer(computer, &err);
}

static const struct capacity_scope *find_crowded(const struct capacity_scope *scopes)
{
    for (const struct capacity_scope *scope = scopes; scope < scopes + CAPACITY_SCOPES; scope++)
        if (scope->memory_bytes.used > scope->memory_bytes.limit)
            return scope;
    return NULL;
}

static void relieve_memory(const struct computer *computer)
{
    struct service *service = computer->service;
    struct capacity_scope scopes[CAPACITY_SCOPES];
    const struct capacity_scope *crowded = NULL;
    struct error err;
    int freed = 1;

    if (pthread_mutex_trylock(&service->monitor->evicting) != 0)
        return;
    while (freed > 0 && capacity_measure(service, computer->workspace, scopes, &err) == 0 &&
           (crowded = find_crowded(scopes)))
        freed = reclaim_sandbox(service, crowded->workspace, RECLAIM_MEMORY, &err);
    pthread_mutex_unlock(&service->monitor->evicting);
    if (freed == 0)
        reclaim_largest(service, crowded->workspace, crowded->memory_bytes.limit);
}

struct relief {
    struct computer *computer;
    bool disk, memory;
};

static void relieve(void *argument)
{
    AUTO_FREE struct relief *relief = argument;
    AUTO(computer_release) struct computer *computer = relief->computer;

    if (relief->disk)
        relieve_disk(computer);
    if (relief->memory)
        relieve_memory(computer);

    LOCK(&computer->service->computers->lock);

    computer->relieving = false;
    computer->measure_at = clock_mono_ms() + SHORTEST_PAUSE_MS;
    monitor_watch(computer);
}

/* In a task, since the other sandboxes must be watched meanwhile. */
static void start_relief(struct relief wanted)
{
    struct service *service = wanted.computer->service;
    struct relief *relief = NEW(struct relief);
    struct error err;

    *relief = wanted;
    pthread_mutex_lock(&service->computers->lock);
    wanted.computer->relieving = true;
    wanted.computer->holders++;
    pthread_mutex_unlock(&service->computers->lock);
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

static void check(struct computer *computer)
{
    struct capacity_scope scopes[CAPACITY_SCOPES];
    struct relief relief = {.computer = computer};
    int64_t pause_ms = LONGEST_PAUSE_MS;
    struct error err;

    monitor_measure(computer);
    if (capacity_measure(computer->service, computer->workspace, scopes, &err) == 0) {
        relief.disk = take_growth(computer) && room_of(scopes) < 0;
        relief.memory = find_crowded(scopes) != NULL;
        if (room_of(scopes) / FASTEST_BYTES_PER_MS < pause_ms)
            pause_ms = room_of(scopes) / FASTEST_BYTES_PER_MS;
    }
    pthread_mutex_lock(&computer->service->computers->lock);
    computer->measure_at =
        clock_mono_ms() + (pause_ms < SHORTEST_PAUSE_MS ? SHORTEST_PAUSE_MS : pause_ms);
    if (computer->watched)
        monitor_watch(computer);
    pthread_mutex_unlock(&computer->service->computers->lock);
    durable_tend(computer);
    snapshot_tend(computer);
    if (relief.disk || relief.memory)
        start_relief(relief);
}

static bool is_due(struct computer *computer)
{
    LOCK(&computer->service->computers->lock);

    if (!computer->watched || computer->relieving)
        return false;
    if (computer->measure_at <= clock_mono_ms())
        return true;
    monitor_watch(computer);
    return false;
}

static void do_round(struct service *service)
{
    AUTO(computer_release_all) struct computer **all = computer_hold_all(service);

    for (struct computer **at = all; *at; at++)
        if (is_due(*at))
            check(*at);
}

/* False at the daemon's end. */
static bool await_round(struct service *service)
{
    struct monitor *monitor = service->monitor;
    int64_t earliest = clock_mono_ms() + SHORTEST_PAUSE_MS;
    LOCK(&service->computers->lock);

    while (!monitor->ending && clock_wait(&monitor->changed, &service->computers->lock,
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
    pthread_mutex_lock(&service->computers->lock);
    service->monitor->ending = true;
    pthread_cond_signal(&service->monitor->changed);
    pthread_mutex_unlock(&service->computers->lock);
    pthread_join(service->monitor->thread, NULL);
}
