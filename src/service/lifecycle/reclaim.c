
#include "service/lifecycle/reclaim.h"

#include "alcove/base/log.h"
#include "alcove/service/lifecycle/make_room.h"
#include "alcove/service/slots/capacity.h"
#include "alcove/service/storage/garbage.h"
#include "alcove/service/tenancy/run_rules.h"
#include "service/core/task.h"
#include "service/lifecycle/expiry.h"
#include "service/lifecycle/lifecycle.h"
#include "service/slots/monitor.h"
#include "service/storage/snapshot_space.h"

/* Not one that is running: its person may be reading the last answer. */
#define EXPENDABLE                                                                      \
    " FROM sandboxes JOIN conversations ON serial = conversation"                       \
    " WHERE state IN ('paused', 'stopped') AND config = '" RUN_RULES_SYSTEM_DEFAULT "'" \
    " AND (?1 IS NULL OR workspace = ?1) AND archive IS NULL AND disk_bytes > 0"        \
    " AND NOT settings ->> '$.persistent_workspace.enabled'"
#define CANDIDATES 32

static void stop_unless_wanted(void *argument)
{
    AUTO(slot_unref) struct sandbox_slot *slot = argument;
    struct error err;
    SLOT_LOCK(slot);

    if (!slot_is_busy(slot) && lifecycle_stop(slot, &err) < 0)
        log_warn("stop an idle sandbox: %s", err.detail);
    capacity_recount(slot);
}

/* Its host may hang for minutes, so it gives up its place at once. */
static int stop_later(struct sandbox_slot *slot, struct error *err)
{
    if (task_start(slot_service(slot)->tasks, stop_unless_wanted, slot_ref_again(slot), err) < 0) {
        slot_unref(slot);
        return -1;
    }
    capacity_withdraw(slot);
    return 0;
}

int reclaim_sandbox(struct service *service, const char *workspace, enum slot_choice_want want,
                    struct error *err)
{
    AUTO(slot_unref)
    struct sandbox_slot *slot = slot_choice_lock_longest_idle(service, workspace, want);
    int result;

    if (!slot)
        return 0;
    result = slot_sandbox(slot)->is_distant && want == SLOT_CHOICE_PLACE
                 ? stop_later(slot, err)
                 : lifecycle_stop(slot, err);
    slot_unlock(slot);
    return result < 0 ? -1 : 1;
}

/* It may have been used, or deleted by another caller, since it was chosen. */
static int delete_if_unchanged(struct sandbox_slot *slot, const json_t *row, struct error *err)
{
    int64_t one;
    int unchanged = db_int(slot_service(slot)->db, &one, err,
                           "SELECT 1" EXPENDABLE " AND conversation = ?2 AND used_at = ?3",
                           slot_workspace(slot), slot_conversation(slot), doc_int(row, "used"));

    if (unchanged <= 0)
        return unchanged;
    log_info("disk space is short: deleting the idle sandbox of \"%s\" in \"%s\"",
             doc_text(row, "conversation"), slot_workspace(slot));
    return expiry_evict(slot, row, err);
}

/* Gives 1 if it is worth measuring again. */
static int delete_if_idle(struct service *service, const json_t *row, struct error *err)
{
    AUTO(slot_unref)
    struct sandbox_slot *slot =
        slot_ref(service, doc_text(row, "workspace"), doc_int(row, "serial"));

    int result;

    if (!slot_choice_lock_if_idle(slot))
        return 0;
    result = delete_if_unchanged(slot, row, err);
    slot_unlock(slot);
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

    DOC_EACH (row, rows) {
        int deleted = delete_if_idle(service, row, err);

        if (deleted != 0)
            return deleted;
    }
    return rows ? 0 : -1;
}

int reclaim_bytes(struct service *service, const char *workspace, int64_t wanted_bytes,
                  const char *copied, struct error *err)
{
    bool disks_may_go = !copied && !service->system_default->persistence.enabled;
    int freed = reclaim_sandbox(service, workspace, SLOT_CHOICE_BYTES, err);
    int64_t in_snapshots = 0, in_disks = 0;

    if (freed != 0 || service->backup_copy_bytes)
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

/* It is frozen while room is made, which can take longer than filling the reserve would. */
void reclaim_disk_space(struct sandbox_slot *slot)
{
    SLOT_LOCK(slot);
    struct sandbox *sandbox = slot_sandbox(slot);
    struct error err;
    bool frozen;

    if (!sandbox)
        return;
    frozen = !slot_is_paused(slot) && sandbox->ops->pause(sandbox, &err) == 0;
    monitor_trim(slot);
    monitor_accept(slot);
    if (make_room(slot_service(slot), slot_workspace(slot), 0, &err) == 0 &&
        (!frozen || sandbox->ops->resume(sandbox, &err) >= 0))
        return;
    log_warn("stopping a sandbox in \"%s\" that is writing: %s", slot_workspace(slot), err.detail);
    lifecycle_stop_because(
        slot, "storage_full",
        "The sandbox was stopped while it was writing, since %s. Its files are kept; "
        "delete some before writing more.",
        err.detail);
}

static void stop_largest(struct service *service, const char *workspace, int64_t limit)
{
    AUTO(slot_unref)
    struct sandbox_slot *largest = slot_choice_ref_largest(service, workspace, limit);

    if (!largest)
        return;

    SLOT_LOCK(largest);
    /* That may have taken long, or another thread have stopped it first. */
    AUTO(slot_unref)
    struct sandbox_slot *still = slot_choice_ref_largest(service, workspace, limit);

    if (still != largest)
        return;
    log_warn("memory is short: stopping the largest sandbox, in \"%s\"", slot_workspace(largest));
    if (slot_sandbox(largest))
        lifecycle_stop_because(
            largest, "memory_full",
            "The sandbox was stopped, since %s ran out of memory (capacity.memory_mb) and it "
            "had the most. Its files are kept; work on less data at a time, or try later.",
            workspace ? "its workspace" : "the host");
}

void reclaim_memory(struct sandbox_slot *slot)
{
    struct service *service = slot_service(slot);
    struct capacity_scope scopes[CAPACITY_SCOPES];
    const struct capacity_scope *excess = NULL;
    struct error err;
    int freed = 1;

    if (atomic_exchange(&service->is_evicting, true))
        return;
    while (freed > 0 && capacity_measure(service, slot_workspace(slot), scopes, &err) == 0 &&
           (excess = capacity_find_memory_excess(scopes)))
        freed = reclaim_sandbox(service, excess->workspace, SLOT_CHOICE_MEMORY, &err);
    service->is_evicting = false;
    if (freed == 0)
        stop_largest(service, excess->workspace, excess->memory_bytes.limit);
}
