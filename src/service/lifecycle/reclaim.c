/* The caller may hold another computer's lock, so an idle one is never waited for. */
#include "service/lifecycle/reclaim.h"

#include "alcove/base/log.h"
#include "alcove/service/core/notice.h"
#include "alcove/service/lifecycle/capacity.h"
#include "alcove/service/lifecycle/garbage.h"
#include "alcove/service/tenancy/run_rules.h"
#include "service/core/task.h"
#include "service/lifecycle/expiry.h"
#include "service/lifecycle/lifecycle.h"
#include "service/lifecycle/monitor.h"
#include "service/lifecycle/workdir_archive.h"
#include "service/snapshots/snapshot_space.h"

/* Not one that is running: its person may be reading the last answer. */
#define EXPENDABLE                                                                      \
    " FROM sandboxes JOIN conversations ON serial = conversation"                       \
    " WHERE state IN ('paused', 'stopped') AND config = '" EXECUTION_SYSTEM_DEFAULT "'" \
    " AND (?1 IS NULL OR workspace = ?1) AND archive IS NULL AND disk_bytes > 0"        \
    " AND NOT settings ->> '$.persistent_workspace.enabled'"
#define CANDIDATES 32

/* With the registry's lock held. On success the computer is held and locked. */
static bool seize(struct computer *computer)
{
    if (computer->busy || pthread_mutex_trylock(&computer->lock) != 0)
        return false;
    computer->holders++;
    return true;
}

static void let_go(struct computer *computer)
{
    pthread_mutex_unlock(&computer->lock);
    computer_release(computer);
}

/* Those on another host come last, since stopping one can take long. */
static bool is_older(const struct computer *one, const struct computer *other)
{
    if (one->sandbox->is_distant != other->sandbox->is_distant)
        return other->sandbox->is_distant;
    return one->used_at != other->used_at ? one->used_at < other->used_at : one < other;
}

static bool can_give(const struct computer *computer, enum reclaim_want want)
{
    if (want == RECLAIM_BYTES)
        return computer->slack_bytes >= MONITOR_NOTABLE_SLACK;
    return want == RECLAIM_PLACE ? computer->counted : !computer->sandbox->is_distant;
}

static struct computer *seize_longest_idle(struct computers *all, const char *workspace,
                                           enum reclaim_want want)
{
    const struct computer *passed_over = NULL;
    LOCK(&all->lock);

    for (;;) {
        struct computer *oldest = NULL;

        COMPUTER_EACH (computer, all)
            if (computer->sandbox && !computer->busy && computer_is_in(computer, workspace) &&
                can_give(computer, want) && (!passed_over || is_older(passed_over, computer)) &&
                (!oldest || is_older(computer, oldest)))
                oldest = computer;
        if (!oldest || seize(oldest))
            return oldest;
        passed_over = oldest;
    }
}

static void count(struct computer *computer)
{
    LOCK(&computer->service->computers->lock);

    computer->counted = computer->sandbox != NULL;
}

static void stop_unless_wanted(void *argument)
{
    AUTO(computer_release) struct computer *computer = argument;
    struct error err;
    COMPUTER_LOCK(computer);

    if (!computer_is_busy(computer) && lifecycle_stop(computer, &err) < 0)
        log_warn("stop an idle sandbox: %s", err.detail);
    count(computer);
}

/* Its host may hang for minutes, so it gives up its place at once. Takes over the seized computer.
 */
static int stop_later(struct computer *computer, struct error *err)
{
    if (task_start(computer->service->tasks, stop_unless_wanted, computer, err) < 0) {
        let_go(computer);
        return -1;
    }
    capacity_withdraw(computer);
    pthread_mutex_unlock(&computer->lock);
    return 1;
}

int reclaim_sandbox(struct service *service, const char *workspace, enum reclaim_want want,
                    struct error *err)
{
    struct computer *computer = seize_longest_idle(service->computers, workspace, want);
    int result;

    if (!computer)
        return 0;
    if (computer->sandbox->is_distant && want == RECLAIM_PLACE)
        return stop_later(computer, err);
    result = lifecycle_stop(computer, err);
    let_go(computer);
    return result < 0 ? -1 : 1;
}

/* It may have been used, or deleted by another caller, since it was chosen. */
static int delete_if_unchanged(struct computer *computer, const json_t *row, struct error *err)
{
    int64_t one;
    int unchanged = db_int(computer->service->db, &one, err,
                           "SELECT 1" EXPENDABLE " AND conversation = ?2 AND used_at = ?3",
                           computer->workspace, computer->conversation, doc_int(row, "used"));

    if (unchanged <= 0)
        return unchanged;
    log_info("disk space is short: deleting the idle sandbox of \"%s\" in \"%s\"",
             doc_text(row, "conversation"), computer->workspace);
    return expiry_evict(computer, row, err);
}

/* Gives 1 if it is worth measuring again. */
static int delete_if_idle(struct service *service, const json_t *row, struct error *err)
{
    AUTO(computer_release)
    struct computer *computer =
        computer_hold(service, doc_text(row, "workspace"), doc_int(row, "serial"));
    bool seized;
    int result;

    pthread_mutex_lock(&service->computers->lock);
    seized = seize(computer);
    pthread_mutex_unlock(&service->computers->lock);
    if (!seized)
        return 0;
    result = delete_if_unchanged(computer, row, err);
    let_go(computer);
    /* Such as one whose outputs can't be delivered now. The next may do. */
    if (result < 0) {
        log_warn("delete an idle sandbox: %s", err->detail);
        return 0;
    }
    return garbage_collect_one(service, doc_text(row, "disk"), err) < 0 ? -1 : 1;
}

static int delete_disk(struct service *service, const char *workspace, struct error *err)
{
    AUTO_JSON json_t *rows = db_rows(
        service->db, err,
        "SELECT serial, workspace, user, id AS conversation, disk, used_at AS used" EXPENDABLE
        " ORDER BY used_at LIMIT ?2",
        workspace, CANDIDATES);
    const json_t *row;
    size_t i;

    json_array_foreach (rows, i, row) {
        int deleted = delete_if_idle(service, row, err);

        if (deleted != 0)
            return deleted;
    }
    return rows ? 0 : -1;
}

int reclaim_bytes(struct service *service, const char *workspace, int64_t wanted_bytes,
                  const char *copied, struct error *err)
{
    bool disks_may_go = !copied && !persist_is_on(doc_get(service->options, "system_default"));
    int freed = reclaim_sandbox(service, workspace, RECLAIM_BYTES, err);
    int64_t in_snapshots = 0, in_disks = 0;

    if (freed != 0 || service->lent_bytes)
        return freed;
    if (snapshot_space_expendable(service, workspace, copied, &in_snapshots, err) < 0 ||
        (disks_may_go && db_int(service->db, &in_disks, err,
                                "SELECT ifnull(sum(disk_bytes), 0)" EXPENDABLE, workspace) < 0))
        return -1;
    if (in_snapshots + in_disks < wanted_bytes)
        return 0;
    freed = snapshot_space_evict(service, workspace, copied, err);
    return freed == 0 && disks_may_go ? delete_disk(service, workspace, err) : freed;
}

static struct computer *hold_largest(struct computers *all, const char *workspace, int64_t limit)
{
    struct computer *largest = NULL;
    LOCK(&all->lock);

    COMPUTER_EACH (computer, all) {
        if (!computer->busy || !computer_is_in(computer, workspace))
            continue;
        limit -= computer_memory_bytes(computer);
        if (!largest || computer_memory_bytes(computer) > computer_memory_bytes(largest))
            largest = computer;
    }
    if (limit >= 0 || !largest)
        return NULL;
    largest->holders++;
    return largest;
}

int reclaim_largest(struct service *service, const char *workspace, int64_t limit)
{
    AUTO(computer_release)
    struct computer *largest = hold_largest(service->computers, workspace, limit);
    AUTO_JSON json_t *notices = json_array();

    if (!largest)
        return 0;

    COMPUTER_LOCK(largest);
    /* That may have taken long, or another thread have stopped it first. */
    AUTO(computer_release)
    struct computer *still = hold_largest(service->computers, workspace, limit);

    if (still != largest)
        return 0;
    log_warn("memory is short: stopping the largest sandbox, in \"%s\"", largest->workspace);
    notice_add(notices, "memory_full",
               "The sandbox was stopped, since %s ran out of memory (capacity.memory_mb) and it "
               "had the most. Its files are kept; work on less data at a time, or try later.",
               workspace ? "its workspace" : "the host");
    if (largest->sandbox)
        lifecycle_stop_because(largest, notices);
    return 1;
}
