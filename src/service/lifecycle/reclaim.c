/* The caller may hold another slot's lock, so an idle one is never waited for. */
#include "service/lifecycle/reclaim.h"

#include "alcove/base/log.h"
#include "alcove/service/core/notice.h"
#include "alcove/service/slots/capacity.h"
#include "alcove/service/storage/garbage.h"
#include "alcove/service/tenancy/run_rules.h"
#include "service/core/task.h"
#include "service/lifecycle/expiry.h"
#include "service/lifecycle/lifecycle.h"
#include "service/lifecycle/workdir_archive.h"
#include "service/slots/monitor.h"
#include "service/storage/snapshot_space.h"

/* Not one that is running: its person may be reading the last answer. */
#define EXPENDABLE                                                                      \
    " FROM sandboxes JOIN conversations ON serial = conversation"                       \
    " WHERE state IN ('paused', 'stopped') AND config = '" RUN_RULES_SYSTEM_DEFAULT "'" \
    " AND (?1 IS NULL OR workspace = ?1) AND archive IS NULL AND disk_bytes > 0"        \
    " AND NOT settings ->> '$.persistent_workspace.enabled'"
#define CANDIDATES 32

/* With the registry's lock held. On success the slot is held and locked. */
static bool seize(struct sandbox_slot *slot)
{
    if (slot->busy || pthread_mutex_trylock(&slot->lock) != 0)
        return false;
    slot->holders++;
    return true;
}

static void let_go(struct sandbox_slot *slot)
{
    pthread_mutex_unlock(&slot->lock);
    slot_unref(slot);
}

/* Those on another host come last, since stopping one can take long. */
static bool is_older(const struct sandbox_slot *one, const struct sandbox_slot *other)
{
    if (one->sandbox->is_distant != other->sandbox->is_distant)
        return other->sandbox->is_distant;
    return one->used_at != other->used_at ? one->used_at < other->used_at : one < other;
}

static bool can_give(const struct sandbox_slot *slot, enum reclaim_want want)
{
    if (want == RECLAIM_BYTES)
        return slot->slack_bytes >= MONITOR_NOTABLE_SLACK;
    return want == RECLAIM_PLACE ? slot->counted : !slot->sandbox->is_distant;
}

static struct sandbox_slot *seize_longest_idle(struct slot_registry *all, const char *workspace,
                                               enum reclaim_want want)
{
    const struct sandbox_slot *passed_over = NULL;
    LOCK(&all->lock);

    for (;;) {
        struct sandbox_slot *oldest = NULL;

        SLOT_EACH (slot, all)
            if (slot->sandbox && !slot->busy && slot_is_in(slot, workspace) &&
                can_give(slot, want) && (!passed_over || is_older(passed_over, slot)) &&
                (!oldest || is_older(slot, oldest)))
                oldest = slot;
        if (!oldest || seize(oldest))
            return oldest;
        passed_over = oldest;
    }
}

static void count(struct sandbox_slot *slot)
{
    LOCK(&slot->service->slots->lock);

    slot->counted = slot->sandbox != NULL;
}

static void stop_unless_wanted(void *argument)
{
    AUTO(slot_unref) struct sandbox_slot *slot = argument;
    struct error err;
    SLOT_LOCK(slot);

    if (!slot_is_busy(slot) && lifecycle_stop(slot, &err) < 0)
        log_warn("stop an idle sandbox: %s", err.detail);
    count(slot);
}

/* Its host may hang for minutes, so it gives up its place at once. Takes over the seized slot.
 */
static int stop_later(struct sandbox_slot *slot, struct error *err)
{
    if (task_start(slot->service->tasks, stop_unless_wanted, slot, err) < 0) {
        let_go(slot);
        return -1;
    }
    capacity_withdraw(slot);
    pthread_mutex_unlock(&slot->lock);
    return 1;
}

int reclaim_sandbox(struct service *service, const char *workspace, enum reclaim_want want,
                    struct error *err)
{
    struct sandbox_slot *slot = seize_longest_idle(service->slots, workspace, want);
    int result;

    if (!slot)
        return 0;
    if (slot->sandbox->is_distant && want == RECLAIM_PLACE)
        return stop_later(slot, err);
    result = lifecycle_stop(slot, err);
    let_go(slot);
    return result < 0 ? -1 : 1;
}

/* It may have been used, or deleted by another caller, since it was chosen. */
static int delete_if_unchanged(struct sandbox_slot *slot, const json_t *row, struct error *err)
{
    int64_t one;
    int unchanged = db_int(slot->service->db, &one, err,
                           "SELECT 1" EXPENDABLE " AND conversation = ?2 AND used_at = ?3",
                           slot->workspace, slot->conversation, doc_int(row, "used"));

    if (unchanged <= 0)
        return unchanged;
    log_info("disk space is short: deleting the idle sandbox of \"%s\" in \"%s\"",
             doc_text(row, "conversation"), slot->workspace);
    return expiry_evict(slot, row, err);
}

/* Gives 1 if it is worth measuring again. */
static int delete_if_idle(struct service *service, const json_t *row, struct error *err)
{
    AUTO(slot_unref)
    struct sandbox_slot *slot =
        slot_ref(service, doc_text(row, "workspace"), doc_int(row, "serial"));
    bool seized;
    int result;

    pthread_mutex_lock(&service->slots->lock);
    seized = seize(slot);
    pthread_mutex_unlock(&service->slots->lock);
    if (!seized)
        return 0;
    result = delete_if_unchanged(slot, row, err);
    let_go(slot);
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
    bool disks_may_go =
        !copied && !workdir_archive_is_on(doc_get(service->options, "system_default"));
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

static struct sandbox_slot *hold_largest(struct slot_registry *all, const char *workspace,
                                         int64_t limit)
{
    struct sandbox_slot *largest = NULL;
    LOCK(&all->lock);

    SLOT_EACH (slot, all) {
        if (!slot->busy || !slot_is_in(slot, workspace))
            continue;
        limit -= slot_memory_bytes(slot);
        if (!largest || slot_memory_bytes(slot) > slot_memory_bytes(largest))
            largest = slot;
    }
    if (limit >= 0 || !largest)
        return NULL;
    largest->holders++;
    return largest;
}

int reclaim_largest(struct service *service, const char *workspace, int64_t limit)
{
    AUTO(slot_unref)
    struct sandbox_slot *largest = hold_largest(service->slots, workspace, limit);
    AUTO_JSON json_t *notices = json_array();

    if (!largest)
        return 0;

    SLOT_LOCK(largest);
    /* That may have taken long, or another thread have stopped it first. */
    AUTO(slot_unref)
    struct sandbox_slot *still = hold_largest(service->slots, workspace, limit);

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
