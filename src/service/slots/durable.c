#include "service/slots/durable.h"
#include "service/slots/slot_private.h"

#include "alcove/base/log.h"
#include "alcove/base/text.h"
#include "alcove/service/slots/capacity.h"
#include "service/core/task.h"
#include "service/slots/monitor.h"

int64_t durable_stamp(struct sandbox *sandbox)
{
    return sandbox->ops->disk_stamp ? sandbox->ops->disk_stamp(sandbox) : -1;
}

void durable_note_change(struct sandbox_slot *slot)
{
    if (!slot->conversation)
        return;
    slot->durable.changes++;
    monitor_check_soon(slot);
}

static bool is_behind(const struct sandbox_slot *slot)
{
    return slot->durable.saved != slot->durable.changes;
}

/* `flushed` is what had been delivered when a sync of the disk began. */
static int save(struct sandbox_slot *slot, struct sandbox *sandbox, bool must_sync,
                struct error *err)
{
    const unsigned changes = slot->durable.changes;
    AUTO_JSON json_t *row = NULL;
    AUTO_TX struct db *tx = NULL;
    bool syncs;

    if (db_row(slot->service->db, &row, err,
               "SELECT delivered, flushed FROM sandboxes WHERE disk = ?", sandbox->disk) < 0)
        return -1;
    syncs = must_sync || doc_int(row, "delivered") != doc_int(row, "flushed");
    if (syncs && sandbox->ops->sync(sandbox, err) < 0)
        return -1;
    if (!is_behind(slot))
        return 0;
    if ((sandbox->ops->keep_disk && sandbox->ops->keep_disk(sandbox, err) < 0) ||
        !(tx = db_begin(slot->service->db, err)) ||
        (syncs &&
         sandbox_row_raise_flushed(tx, sandbox->disk, doc_int(row, "delivered"), err) < 0) ||
        db_commit(tx, DB_DURABLE, err) < 0)
        return -1;
    slot->durable.saved = changes;
    return 0;
}

/* A sandbox that stops meanwhile is made durable by that. */
static void save_in_background(void *argument)
{
    AUTO_SLOT struct sandbox_slot *slot = argument;
    AUTO(sandbox_unref) struct sandbox *sandbox = slot_ref_sandbox(slot);
    struct error err;

    if (sandbox && save(slot, sandbox, false, &err) < 0 && !text_equal(err.code, SANDBOX_GONE))
        log_warn("make a sandbox's record durable: %s", err.detail);
    slot->durable.is_saving = false;
}

void durable_flush_later(struct sandbox_slot *slot)
{
    if (is_behind(slot) && !atomic_exchange(&slot->durable.is_saving, true))
        task_start_or_run(slot->service->tasks, save_in_background, slot_ref_again(slot));
}

int durable_sync(struct sandbox_slot *slot, struct sandbox *sandbox, struct error *err)
{
    return save(slot, sandbox, true, err);
}

/*
 * Disks are sparse, so a write that succeeded in the sandbox can still fail on the host. The reply
 * waits to learn of that, unless the volume has room for whatever is still unwritten.
 *
 * Programs that sync a file seldom sync its folder: SQLite commits by deleting a file, and others
 * by renaming one.
 */
int durable_after_run(struct sandbox_slot *slot, struct sandbox *sandbox, int64_t stamp_before,
                      struct error *err)
{
    if (!slot->conversation)
        return 0;
    if (!sandbox->is_distant && !capacity_is_ample(slot->service))
        return save(slot, sandbox, true, err);
    if (stamp_before >= 0 && stamp_before == durable_stamp(sandbox))
        return 0;
    if (sandbox->ops->sync_names && sandbox->ops->sync_names(sandbox, err) < 0)
        return -1;
    return is_behind(slot) ? save(slot, sandbox, false, err) : 0;
}
