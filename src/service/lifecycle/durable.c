#include "service/lifecycle/durable.h"

#include "alcove/base/log.h"
#include "alcove/base/text.h"
#include "alcove/service/lifecycle/capacity.h"
#include "service/core/task.h"
#include "service/lifecycle/monitor.h"

int64_t durable_stamp(struct sandbox *sandbox)
{
    return sandbox->ops->disk_stamp ? sandbox->ops->disk_stamp(sandbox) : -1;
}

void durable_note_change(struct computer *computer)
{
    if (!computer->conversation)
        return;
    computer->durable.changes++;
    monitor_look_soon(computer);
}

static bool is_behind(const struct computer *computer)
{
    return computer->durable.saved != computer->durable.changes;
}

/* `flushed` is what had been delivered when a sync of the disk began. */
static int save(struct computer *computer, struct sandbox *sandbox, bool must_sync,
                struct error *err)
{
    const unsigned changes = computer->durable.changes;
    AUTO_JSON json_t *row = NULL;
    AUTO_TX struct db *tx = NULL;
    bool syncs;

    if (db_row(computer->service->db, &row, err,
               "SELECT delivered, flushed FROM sandboxes WHERE disk = ?", sandbox->disk) < 0)
        return -1;
    syncs = must_sync || doc_int(row, "delivered") != doc_int(row, "flushed");
    if (syncs && sandbox->ops->sync(sandbox, err) < 0)
        return -1;
    if (!is_behind(computer))
        return 0;
    if ((sandbox->ops->keep_disk && sandbox->ops->keep_disk(sandbox, err) < 0) ||
        !(tx = db_begin(computer->service->db, err)) ||
        (syncs &&
         db_exec(tx, err,
                 "UPDATE sandboxes SET flushed = max(ifnull(flushed, 0), ?) WHERE disk = ?",
                 doc_int(row, "delivered"), sandbox->disk) < 0) ||
        db_commit(tx, DB_DURABLE, err) < 0)
        return -1;
    computer->durable.saved = changes;
    return 0;
}

/* A sandbox that stops meanwhile is made durable by that. */
static void save_in_background(void *argument)
{
    AUTO(computer_release) struct computer *computer = argument;
    AUTO(sandbox_release) struct sandbox *sandbox = computer_hold_sandbox(computer);
    struct error err;

    if (sandbox && save(computer, sandbox, false, &err) < 0 && !text_equal(err.code, SANDBOX_GONE))
        log_warn("make a sandbox's record durable: %s", err.detail);
    computer->durable.is_saving = false;
}

void durable_tend(struct computer *computer)
{
    if (is_behind(computer) && !atomic_exchange(&computer->durable.is_saving, true) &&
        task_start(computer->service->tasks, save_in_background, computer_hold_again(computer),
                   &(struct error){0}) < 0)
        save_in_background(computer);
}

int durable_sync(struct computer *computer, struct sandbox *sandbox, struct error *err)
{
    return save(computer, sandbox, true, err);
}

/*
 * Disks are sparse, so a write that succeeded in the sandbox can still fail on the host. The reply
 * waits to learn of that, unless the volume has room for whatever is still unwritten.
 *
 * Programs that sync a file seldom sync its folder: SQLite commits by deleting a file, and others
 * by renaming one.
 */
int durable_after_run(struct computer *computer, struct sandbox *sandbox, int64_t stamp_before,
                      struct error *err)
{
    if (!computer->conversation)
        return 0;
    if (!sandbox->is_distant && !capacity_is_ample(computer->service))
        return save(computer, sandbox, true, err);
    if (stamp_before >= 0 && stamp_before == durable_stamp(sandbox))
        return 0;
    if (sandbox->ops->sync_names && sandbox->ops->sync_names(sandbox, err) < 0)
        return -1;
    return is_behind(computer) ? save(computer, sandbox, false, err) : 0;
}
