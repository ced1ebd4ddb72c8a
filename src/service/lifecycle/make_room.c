
#include "alcove/service/lifecycle/make_room.h"
#include "alcove/base/log.h"
#include "alcove/service/slots/capacity.h"
#include "alcove/service/storage/garbage.h"
#include "service/core/task.h"
#include "service/lifecycle/expiry.h"
#include "service/lifecycle/lifecycle.h"
#include "service/slots/monitor.h"
#include "service/slots/slot_choice.h"
#include "service/storage/snapshot_space.h"

/* Not one that is running: its person may be reading the last answer. */
#define EXPENDABLE                                                                      \
    " FROM sandboxes JOIN conversations ON serial = conversation"                       \
    " WHERE state IN ('paused', 'stopped') AND config = '" RUN_RULES_SYSTEM_DEFAULT "'" \
    " AND (?1 IS NULL OR workspace = ?1) AND archive IS NULL AND disk_bytes > 0"        \
    " AND NOT settings ->> '$.persistent_workspace.enabled'"
#define CANDIDATES 32
#define STARTING_DISK_BYTES (1 << 20) /* what a sandbox must find free to start */

static void stop_unless_wanted(void *argument)
{
    AUTO_SLOT struct sandbox_slot *slot = argument;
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

/*
 * Stops the sandbox that has been idle longest, of those that have some of it to give. Like the
 * following, it works in one workspace or with NULL in any, and gives 1 if it has freed something.
 */
static int reclaim_sandbox(struct service *service, const char *workspace,
                           enum slot_choice_want want, struct error *err)
{
    AUTO_SLOT struct sandbox_slot *slot = slot_choice_lock_longest_idle(service, workspace, want);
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
    int unchanged = db_exists(slot_db(slot), err,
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
    AUTO_SLOT struct sandbox_slot *slot =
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

/*
 * Stops an idle sandbox whose disk has space to give back. Or else deletes a turn's snapshot; or
 * with none left the longest-idle disk of the system default, never that of a persistent workspace.
 * It deletes nothing if all of those together have less than `wanted_bytes`, or while a backup's
 * copy takes room that will soon be free again. If the room is for a copy, `copied` is its source:
 * that stays, and so does every conversation's own disk.
 */
static int reclaim_bytes(struct service *service, const char *workspace, int64_t wanted_bytes,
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

/* `arriving` of the bytes go to the object store. `copied` is as for reclaim_bytes(). */
static int make(struct service *service, const char *workspace, int64_t bytes, int64_t arriving,
                const char *copied, struct error *err)
{
    for (;;) {
        struct capacity_shortage shortage;
        int freed,
            is_short = capacity_find_shortage(service, workspace, bytes, arriving, &shortage, err);

        if (is_short <= 0)
            return is_short;
        freed = reclaim_bytes(service, shortage.workspace, shortage.bytes, copied, err);
        if (freed == 0)
            *err = shortage.refusal;
        if (freed <= 0)
            return -1;
    }
}

int make_room(struct service *service, const char *workspace, int64_t bytes, struct error *err)
{
    return make(service, workspace, bytes, 0, NULL, err);
}

int make_room_for_copy(struct service *service, const char *workspace, const char *disk,
                       struct error *err)
{
    return make(service, workspace, 0, 0, disk, err);
}

int make_room_for_blob(struct service *service, const char *workspace, int64_t bytes,
                       struct error *err)
{
    return make(service, workspace, bytes, service->blobs->is_remote ? bytes : 0, NULL, err);
}

int make_room_on_volume(struct service *service, struct error *err)
{
    if (capacity_keep_reserve(service, 0, err) == 0)
        return 0;
    return make_room(service, NULL, 0, err) < 0 ? -1 : capacity_keep_reserve(service, 0, err);
}

int make_room_for_run(struct sandbox_slot *slot, struct error *err)
{
    if (!capacity_was_over_limit(slot) ||
        make_room(slot_service(slot), slot_workspace(slot), 0, err) == 0)
        return 0;
    return capacity_check_over_limit(slot, err);
}

static int find_disk_room(const struct sandbox_slot *slot, const struct sandbox_row *row,
                          struct error *err)
{
    int64_t bytes = STARTING_DISK_BYTES + row->archive_bytes;

    if (row->disk || make_room(slot_service(slot), slot_workspace(slot), bytes, err) == 0)
        return 0;
    return row->archive ? capacity_keep_reserve(slot_service(slot), bytes, err) : -1;
}

int make_room_for_sandbox(struct sandbox_slot *slot, const struct sandbox_row *row,
                          int64_t asked_at, struct error *err)
{
    struct service *service = slot_service(slot);
    int64_t deadline = asked_at + doc_duration_ms(service->options, "capacity.queue_s");
    struct capacity_scope scopes[CAPACITY_SCOPES];

    while (find_disk_room(slot, row, err) < 0)
        if (!capacity_await_room(service, deadline) || service_check_serving(service, err) < 0)
            return -1;
    if (capacity_measure(service, slot_workspace(slot), scopes, err) < 0)
        return -1;
    for (const struct capacity_scope *full; (full = capacity_admit(slot, scopes, err));) {
        enum slot_choice_want want =
            full->sandboxes.used >= full->sandboxes.limit ? SLOT_CHOICE_PLACE : SLOT_CHOICE_MEMORY;
        struct error failure;

        if (reclaim_sandbox(service, full->workspace, want, &failure) <= 0 &&
            !capacity_await_room(service, deadline))
            return -1;
        if (service_check_serving(service, err) < 0)
            return -1;
    }
    return 0;
}

/* It is frozen while room is made, which can take longer than filling the reserve would. */
void make_room_after_writes(struct sandbox_slot *slot)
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
    AUTO_SLOT struct sandbox_slot *largest = slot_choice_ref_largest(service, workspace, limit);

    if (!largest)
        return;

    SLOT_LOCK(largest);
    /* That may have taken long, or another thread have stopped it first. */
    AUTO_SLOT struct sandbox_slot *still = slot_choice_ref_largest(service, workspace, limit);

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

void make_room_in_memory(struct sandbox_slot *slot)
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
