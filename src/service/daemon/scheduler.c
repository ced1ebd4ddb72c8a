/*
 * The scheduler only finds what is due. Each change of state runs in a task of its own, which
 * decides again with the slot's lock held, so that a slow one holds up no other. For the same
 * reason turns, files and rentals each have a lane of their own: a thread, and a time when it next
 * looks.
 */
#include "service/daemon/scheduler.h"

#include "alcove/base/clock.h"
#include "alcove/base/log.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/service/catalog/skill_set.h"
#include "alcove/service/e2b/e2b_sandbox.h"
#include "alcove/service/e2b/watcher.h"
#include "alcove/service/execution/run_store.h"
#include "alcove/service/execution/turn.h"
#include "alcove/service/files/link.h"
#include "alcove/service/slots/activity.h"
#include "alcove/service/slots/usage_history.h"
#include "alcove/service/storage/garbage.h"
#include "service/core/task.h"
#include "service/lifecycle/expiry.h"
#include "service/lifecycle/lifecycle.h"
#include "service/lifecycle/workdir_archive.h"

#define MOST_TASKS 8
#define MOST_DISTANT_TASKS 64 /* beside those: they only wait, for another host */
#define BATCH 32
#define RETRY_MS 2000
#define SCRUB_DELAY_MS 2000      /* so that many deletions share one */
#define LONGEST_SLEEP_MS 3600000 /* in case the wall clock is set */

enum {
    SANDBOXES,
    TURNS,
    FILES,
    RENTALS,
    LANES
};

struct lane {
    struct scheduler *scheduler;
    pthread_t thread;
    bool started;
    pthread_cond_t changed;
    int64_t due_at;
};

struct scheduler {
    struct service *service;
    atomic_uint tasks[2];     /* by whether the sandbox is on another host */
    atomic_uint set_aside;    /* tasks that do a lane's work */
    _Atomic int64_t scrub_at; /* or CLOCK_NEVER */

    pthread_mutex_t lock; /* for what follows */
    struct lane lanes[LANES];
    bool ending;
};

enum chore {
    NOTHING,
    MEASURE,
    PAUSE,
    STOP
};

static void expect(struct lane *lane, int64_t due_at)
{
    LOCK(&lane->scheduler->lock);

    if (due_at < lane->due_at) {
        lane->due_at = due_at;
        pthread_cond_signal(&lane->changed);
    }
}

void wakeup_all(struct service *service, int64_t due_at)
{
    for (size_t i = 0; i < LANES; i++)
        expect(&service->scheduler->lanes[i], due_at);
}

void scheduler_expect_disks(struct service *service)
{
    expect(&service->scheduler->lanes[SANDBOXES], 0);
}

void scheduler_expect_rentals(struct service *service)
{
    expect(&service->scheduler->lanes[RENTALS], 0);
}

void wakeup_for_scrub(struct service *service)
{
    int64_t none = CLOCK_NEVER, due_at = clock_wall_ms() + SCRUB_DELAY_MS;

    if (atomic_compare_exchange_strong(&service->scheduler->scrub_at, &none, due_at))
        expect(&service->scheduler->lanes[FILES], due_at);
}

/* The idle time after which each chore is due, or 0. The rest is its disk's deadline. */
static void read_delays(const struct sandbox_slot *slot, int64_t after_ms[STOP + 1])
{
    const json_t *config = slot->config;
    int64_t idle_ms = workdir_archive_idle_ms(config, slot->desktop_used);
    enum chore when_idle = workdir_archive_frees_when_idle(config) ? STOP : PAUSE;

    after_ms[PAUSE] = doc_duration_ms(config, "ttl_s");
    after_ms[STOP] = doc_duration_ms(config, "idle_reclaim_s");
    if (workdir_archive_is_on(config) && idle_ms < after_ms[when_idle])
        after_ms[when_idle] = idle_ms;
    if (slot->paused)
        after_ms[PAUSE] = 0;
}

/* The idle time after which a running sandbox is paused or stopped, whichever comes first. */
static int64_t first_delay(const struct sandbox_slot *slot)
{
    int64_t after_ms[STOP + 1] = {0};

    read_delays(slot, after_ms);
    return after_ms[PAUSE] < after_ms[STOP] ? after_ms[PAUSE] : after_ms[STOP];
}

/* With the registry's lock held: the furthest chore that is due, or else the next, and its time. */
static enum chore next_chore(const struct sandbox_slot *slot, int64_t *due_at)
{
    int64_t after_ms[STOP + 1] = {0}, now = clock_wall_ms(), measure_at;
    enum chore next = NOTHING;

    *due_at = CLOCK_NEVER;
    if (!slot->sandbox || slot->busy)
        return NOTHING;
    /* A one-shot's sandbox goes here, so that its reply need not wait for that. */
    if (!slot->conversation || slot->service->stopping) {
        *due_at = 0;
        return STOP;
    }
    read_delays(slot, after_ms);
    for (enum chore chore = PAUSE; chore <= STOP; chore++) {
        int64_t at = slot->used_at + after_ms[chore];

        if (after_ms[chore] && (at <= *due_at || at <= now)) {
            *due_at = at;
            next = chore;
        }
    }
    if ((measure_at = activity_due_at(slot, first_delay(slot)))) {
        *due_at = measure_at;
        next = MEASURE;
    }
    if (*due_at < slot->retry_at)
        *due_at = slot->retry_at;
    if (*due_at < slot->kept_until)
        *due_at = slot->kept_until;
    return next;
}

void idle_schedule(const struct sandbox_slot *slot)
{
    int64_t due_at;

    if (next_chore(slot, &due_at) != NOTHING)
        expect(&slot->service->scheduler->lanes[SANDBOXES], due_at);
}

static enum chore due_chore(struct sandbox_slot *slot)
{
    LOCK(&slot->service->slots->lock);
    int64_t due_at;
    enum chore chore = next_chore(slot, &due_at);

    return due_at <= clock_wall_ms() ? chore : NOTHING;
}

/* A pause that could not be made durable has frozen the sandbox all the same. */
static int pause_idle(struct sandbox_slot *slot, struct error *err)
{
    int result = lifecycle_pause(slot, err);

    slot_note_pause(slot, true);
    return result;
}

static int do_chores(struct sandbox_slot *slot, struct error *err)
{
    SLOT_LOCK(slot);
    enum chore chore = due_chore(slot);

    if (chore == MEASURE) {
        activity_measure(slot, first_delay(slot));
        return 0;
    }
    if ((chore == PAUSE && pause_idle(slot, err) < 0) ||
        (chore == STOP && lifecycle_stop(slot, err) < 0))
        return -1;
    if (!slot->conversation || slot_is_busy(slot) || slot->service->stopping)
        return 0;
    return expiry_apply(slot, err);
}

static void put_off(struct sandbox_slot *slot)
{
    struct error err;

    /* If this fails too, the pause keeps the scheduler from spinning. */
    if (expiry_put_off(slot, &err) < 0)
        clock_sleep_ms(RETRY_MS);
    pthread_mutex_lock(&slot->service->slots->lock);
    slot->retry_at = clock_wall_ms() + RETRY_MS;
    pthread_mutex_unlock(&slot->service->slots->lock);
}

static void finish_tending(struct sandbox_slot *slot)
{
    struct service *service = slot->service;
    atomic_uint *tasks;

    pthread_mutex_lock(&service->slots->lock);
    tasks = slot->tended;
    slot->tended = NULL;
    pthread_mutex_unlock(&service->slots->lock);
    slot_unref(slot);
    --*tasks;
}

static void tend(void *argument)
{
    struct sandbox_slot *slot = argument;
    struct service *service = slot->service;
    struct error err;

    if (do_chores(slot, &err) < 0) {
        log_warn("look after an idle sandbox: %s", err.detail);
        put_off(slot);
    }
    finish_tending(slot);
    scheduler_expect_disks(service);
}

/* With the registry's lock held. A task that ends makes the scheduler look again. */
static bool reserve(struct scheduler *scheduler, struct sandbox_slot *slot, const char *disk)
{
    bool is_distant = disk && text_starts(disk, SANDBOX_REMOTE_PREFIX);
    unsigned most = is_distant ? MOST_DISTANT_TASKS : MOST_TASKS;

    if (slot->tended ||
        scheduler->tasks[is_distant] >= most + workdir_archive_count_uploads(scheduler->service))
        return false;
    slot->tended = &scheduler->tasks[is_distant];
    ++*slot->tended;
    slot->holders++;
    return true;
}

static void hand_out(struct sandbox_slot *slot)
{
    struct error err;

    if (task_start(slot->service->tasks, tend, slot, &err) < 0)
        tend(slot);
}

/* Gives the number of live sandboxes. */
static unsigned find_idle(struct scheduler *scheduler, int64_t *due_at)
{
    struct slot_registry *all = scheduler->service->slots;
    struct sandbox_slot *due[MOST_TASKS + MOST_DISTANT_TASKS];
    int64_t now = clock_wall_ms(), next;
    unsigned count = 0, live = 0;

    *due_at = CLOCK_NEVER;
    pthread_mutex_lock(&all->lock);
    SLOT_EACH (slot, all) {
        live += slot->sandbox || slot->busy;
        next_chore(slot, &next);
        if (next > now && next < *due_at)
            *due_at = next;
        else if (next <= now && count < COUNT_OF(due) &&
                 reserve(scheduler, slot, slot->sandbox->disk))
            due[count++] = slot;
    }
    pthread_mutex_unlock(&all->lock);
    while (count)
        hand_out(due[--count]);
    return live;
}

static void tend_expired(struct scheduler *scheduler, const json_t *row)
{
    struct service *service = scheduler->service;
    AUTO(slot_unref)
    struct sandbox_slot *slot =
        slot_ref(service, doc_text(row, "workspace"), doc_int(row, "conversation"));
    bool reserved;

    pthread_mutex_lock(&service->slots->lock);
    reserved = !slot->busy && reserve(scheduler, slot, doc_text(row, "disk"));
    /* A call is waking it, or is about to fail to. */
    if (slot->busy)
        expect(&scheduler->lanes[SANDBOXES], clock_wall_ms() + RETRY_MS);
    pthread_mutex_unlock(&service->slots->lock);
    if (reserved)
        hand_out(slot);
}

static int find_expired(struct service *service, int64_t *due_at, struct error *err)
{
    AUTO_JSON json_t *rows = db_rows(service->db, err,
                                     "SELECT conversation, workspace, disk, due_at AS due"
                                     " FROM sandboxes JOIN conversations ON serial = conversation"
                                     " WHERE due_at IS NOT NULL ORDER BY due_at LIMIT ?",
                                     2 * MOST_TASKS + service->scheduler->tasks[true] +
                                         workdir_archive_count_uploads(service));
    const json_t *row;
    size_t i;

    json_array_foreach (rows, i, row) {
        if (doc_int(row, "due") > clock_wall_ms()) {
            *due_at = doc_int(row, "due");
            break;
        }
        tend_expired(service->scheduler, row);
    }
    return rows ? 0 : -1;
}

struct aside {
    struct sandbox_slot *slot;
    due_work_fn *work;
    json_t *row;
};

static void work_aside(void *argument)
{
    AUTO_FREE struct aside *aside = argument;
    AUTO(slot_unref) struct sandbox_slot *slot = aside->slot;
    AUTO_JSON json_t *row = aside->row;
    struct service *service = slot->service;
    struct error err;

    if (aside->work(service, row, &err) < 0) {
        log_warn("janitor: %s", err.detail);
        clock_sleep_ms(RETRY_MS);
    }
    pthread_mutex_lock(&service->slots->lock);
    slot->set_aside = false;
    pthread_mutex_unlock(&service->slots->lock);
    service->scheduler->set_aside--;
    wakeup_all(service, 0);
}

/* Gives whether it is left to a task. Without a sandbox, one may be starting or being saved. */
static bool set_aside(struct service *service, const json_t *row, due_work_fn *work)
{
    AUTO(slot_unref)
    struct sandbox_slot *slot = slot_find(service, doc_int(row, "conversation"));
    struct aside *aside;
    bool was_aside, may_wait;

    if (!slot)
        return false;
    pthread_mutex_lock(&service->slots->lock);
    was_aside = slot->set_aside;
    may_wait = slot->sandbox ? slot->sandbox->is_distant : slot->busy || slot->tended;
    slot->set_aside |= may_wait;
    pthread_mutex_unlock(&service->slots->lock);
    if (was_aside || !may_wait)
        return was_aside;
    aside = NEW(struct aside);
    *aside = (struct aside){TAKE(slot), work, json_deep_copy(row)};
    service->scheduler->set_aside++;
    if (task_start(service->tasks, work_aside, aside, &(struct error){0}) < 0)
        work_aside(aside);
    return true;
}

unsigned due_work_batch(const struct service *service)
{
    return BATCH + service->scheduler->set_aside;
}

int due_work_run(struct service *service, const json_t *rows, due_work_fn *work, int64_t *due_at,
                 struct error *err)
{
    const json_t *row;
    int result = 0;
    size_t i;

    /* Beyond a batch that is all set aside there may be more. */
    *due_at = json_array_size(rows) < BATCH ? CLOCK_NEVER : clock_wall_ms() + RETRY_MS;
    json_array_foreach (rows, i, row) {
        if (doc_int(row, "due") > clock_wall_ms()) {
            *due_at = *due_at ? doc_int(row, "due") : 0;
            break;
        }
        if (set_aside(service, row, work))
            continue;
        if (work(service, row, err) < 0)
            result = -1;
        *due_at = 0;
    }
    return result;
}

static int expire_traces(struct service *service, int64_t *due_at, struct error *err)
{
    return run_store_expire(service->db, due_at, err);
}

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

    *due_at = service->scheduler->scrub_at;
    if (*due_at > clock_wall_ms())
        return 0;
    service->scheduler->scrub_at = *due_at = CLOCK_NEVER;
    emptied = db_flush(service->db, err);
    if (emptied == 0)
        log_info("deleted rows stay in the database's log while readers hold it");
    if (emptied <= 0)
        wakeup_for_scrub(service);
    return emptied;
}

static const struct round {
    int lane;
    int (*run)(struct service *, int64_t *due_at, struct error *);
} rounds[] = {
    {SANDBOXES, find_expired}, {TURNS, turn_end_idle},        {FILES, expire_traces},
    {FILES, link_expire},      {FILES, skill_set_collect},    {FILES, collect_garbage},
    {FILES, scrub_log},        {RENTALS, e2b_sandbox_expire}, {RENTALS, usage_history_round},
    {RENTALS, sweep_watchers},
};

/* False when there is nothing left to do at the daemon's end. */
static bool do_round(struct lane *lane, bool ending)
{
    struct scheduler *scheduler = lane->scheduler;
    struct service *service = scheduler->service;
    unsigned live = 0;
    int64_t due_at;
    struct error err;

    if (lane == &scheduler->lanes[SANDBOXES]) {
        live = find_idle(scheduler, &due_at);
        expect(lane, ending ? clock_wall_ms() + 10 : due_at);
    }
    for (size_t i = 0; !service->stopping && i < COUNT_OF(rounds); i++) {
        due_at = CLOCK_NEVER;
        if (lane == &scheduler->lanes[rounds[i].lane] &&
            rounds[i].run(service, &due_at, &err) < 0) {
            log_warn("janitor: %s", err.detail);
            due_at = clock_wall_ms() + RETRY_MS;
        }
        expect(lane, due_at);
    }
    return !ending || live > 0;
}

/* Gives whether the daemon is ending. */
static bool sleep_until_due(struct lane *lane)
{
    LOCK(&lane->scheduler->lock);

    for (int64_t left; (left = lane->due_at - clock_wall_ms()) > 0;)
        clock_wait(&lane->changed, &lane->scheduler->lock,
                   clock_mono_ms() + (left < LONGEST_SLEEP_MS ? left : LONGEST_SLEEP_MS));
    lane->due_at = CLOCK_NEVER;
    return lane->scheduler->ending;
}

static void *keep_house(void *lane)
{
    while (do_round(lane, sleep_until_due(lane)))
        continue;
    return NULL;
}

static void sweep(void *service)
{
    struct error err;

    if (garbage_sweep(service, &err) < 0 && !((struct service *)service)->stopping)
        log_warn("remove what a crash left: %s", err.detail);
}

int scheduler_start(struct service *service, struct error *err)
{
    struct scheduler *scheduler = service->scheduler = NEW(struct scheduler);

    *scheduler = (struct scheduler){
        .service = service, .scrub_at = 0 /* after a crash */, .lock = PTHREAD_MUTEX_INITIALIZER};
    for (size_t i = 0; i < LANES; i++)
        scheduler->lanes[i] =
            (struct lane){.scheduler = scheduler, .changed = PTHREAD_COND_INITIALIZER};
    for (struct lane *lane = scheduler->lanes; lane < scheduler->lanes + LANES; lane++) {
        errno = pthread_create(&lane->thread, NULL, keep_house, lane);
        if (errno)
            return error_errno(err, "start the janitor");
        lane->started = true;
    }
    return task_start(service->tasks, sweep, service, err);
}

void scheduler_stop(struct service *service)
{
    struct scheduler *scheduler = service->scheduler;

    if (!scheduler)
        return;
    pthread_mutex_lock(&scheduler->lock);
    scheduler->ending = true;
    pthread_mutex_unlock(&scheduler->lock);
    wakeup_all(service, 0);
    for (size_t i = 0; i < LANES; i++)
        if (scheduler->lanes[i].started)
            pthread_join(scheduler->lanes[i].thread, NULL);
}
