#include "service/lifecycle/lifecycle.h"

#include "alcove/base/clock.h"
#include "alcove/base/log.h"
#include "alcove/base/text.h"
#include "alcove/service/core/notice.h"
#include "alcove/service/e2b/e2b_sandbox.h"
#include "alcove/service/files/attachment.h"
#include "alcove/service/lifecycle/output_delivery.h"
#include "alcove/service/lifecycle/protect.h"
#include "alcove/service/runs/run.h"
#include "alcove/service/slots/activity.h"
#include "alcove/service/slots/capacity.h"
#include "alcove/service/tenancy/conversation.h"
#include "service/daemon/scheduler.h"
#include "service/lifecycle/expiry.h"
#include "service/lifecycle/rollout.h"
#include "service/lifecycle/slot_start.h"
#include "service/lifecycle/workdir_archive.h"
#include "service/slots/durable.h"

#define DIED                                                                                      \
    "The sandbox had died and was started again. Its files are kept; programs that were running " \
    "in it have ended."

static int load(const struct sandbox_slot *slot, json_t **row, struct error *err)
{
    int found = db_row(slot->service->db, row, err,
                       "SELECT s.* FROM conversations c"
                       " LEFT JOIN sandboxes s ON s.conversation = c.serial WHERE c.serial = ?",
                       slot->conversation);

    return found == 0 ? conversation_gone(err) : found;
}

int lifecycle_last_config(struct service *service, int64_t conversation, json_t **config,
                          struct error *err)
{
    AUTO_JSON json_t *row = NULL;
    int found =
        db_row(service->db, &row, err,
               "SELECT workspace, config, config_serial, settings"
               " FROM conversations JOIN sandboxes ON conversation = serial WHERE serial = ?",
               conversation);

    if (found <= 0)
        return found;
    found = config_load(service, service->db, doc_text(row, "workspace"),
                        (struct reference){doc_text(row, "config"), doc_int(row, "config_serial")},
                        config, err);
    if (found == 0)
        *config = json_incref(doc_get(row, "settings"));
    return found < 0 ? -1 : 1;
}

int slot_add_notices(struct sandbox_slot *slot, const json_t *notices, struct error *err)
{
    AUTO_JSON json_t *row = NULL, *all = json_array();
    const json_t *notice;
    size_t i;

    if (json_array_size(notices) == 0 || !slot->conversation)
        return 0;
    if (load(slot, &row, err) < 0)
        return -1;
    json_array_extend(all, doc_get(row, "notices"));
    json_array_foreach (notices, i, notice)
        notice_add(all, doc_text(notice, "code"), "%s", doc_text(notice, "detail"));
    slot->has_notices = true;
    return db_exec(slot->service->db, err,
                   "UPDATE sandboxes SET notices = ? WHERE conversation = ?", all,
                   slot->conversation);
}

json_t *slot_take_notices(struct sandbox_slot *slot)
{
    AUTO_JSON json_t *row = NULL;
    struct error err; /* they then stay for the run after */

    if (!slot->has_notices || load(slot, &row, &err) < 0 ||
        db_exec(slot->service->db, &err,
                "UPDATE sandboxes SET notices = NULL WHERE conversation = ?",
                slot->conversation) < 0)
        return NULL;
    slot->has_notices = false;
    return json_incref(doc_get(row, "notices"));
}

static int start(struct sandbox_slot *slot, json_t *config, struct error *err)
{
    AUTO_JSON json_t *row = NULL, *notices = json_array();

    slot->outgrown = false;
    if (service_check_serving(slot->service, err) < 0 ||
        (slot->conversation && load(slot, &row, err) < 0) ||
        make_room_for_sandbox(slot, row, err) < 0)
        return -1;
    if (slot_start(slot, config, row, notices, err) == 0)
        return e2b_terms_reconcile(slot, err) < 0 ? -1 : slot_add_notices(slot, notices, err);
    capacity_withdraw(slot);
    return -1;
}

int lifecycle_resume(struct sandbox_slot *slot, struct error *err)
{
    if (!slot->paused)
        return 0;
    /* The row first, so that a disk in use never has a deadline. */
    if (db_exec(slot->service->db, err,
                "UPDATE sandboxes SET state = 'running', expires_at = NULL WHERE conversation = ?",
                slot->conversation) < 0 ||
        slot->sandbox->ops->resume(slot->sandbox, err) < 0)
        return -1;
    slot_set(slot, slot->sandbox, slot->config, false);
    durable_note_change(slot);
    return 0;
}

static bool has_died(struct sandbox_slot *slot)
{
    return slot->sandbox && !slot->sandbox->ops->alive(slot->sandbox);
}

/* A start grows the disk, and is worth it as soon as that ends nothing. */
static bool should_restart(struct sandbox_slot *slot)
{
    struct sandbox *sandbox = slot->sandbox;
    struct sandbox_activity activity;

    if (!sandbox || !slot->outgrown || !slot->conversation ||
        sandbox->ops->activity(sandbox, &activity, &(struct error){0}) < 0)
        return false;

    LOCK(&slot->service->slots->lock);

    return !activity.has_programs && slot->busy <= 1;
}

int lifecycle_wake(struct sandbox_slot *slot, json_t *config, struct error *err)
{
    AUTO_JSON json_t *notices = json_array();

    if (!has_died(slot) && lifecycle_resume(slot, err) < 0 && !has_died(slot))
        return slot_blame_deletion(slot, err);
    if (((has_died(slot) || should_restart(slot)) && lifecycle_stop(slot, err) < 0) ||
        rollout_reconcile(slot, config, err) < 0 ||
        (!slot->sandbox && start(slot, config, err) < 0) || rollout_show(slot, notices, err) < 0 ||
        protect_reconcile(slot, err) < 0 || attachment_sync(slot, notices, err) < 0)
        return slot_blame_deletion(slot, err);
    return slot_add_notices(slot, notices, err);
}

/* The time to its deletion runs from when it first stopped running. */
static int note_rest(struct db *tx, int64_t conversation, const char *state, const json_t *config,
                     bool desktop_used, int64_t used_at, uint64_t bytes, struct error *err)
{
    int64_t now = clock_wall_ms();
    struct expiry expiry = expiry_of(config, desktop_used, used_at, now);

    return db_exec(tx, err,
                   "UPDATE sandboxes SET state = ?1, used_at = ?2, disk_bytes = ?3,"
                   " rested_at = iif(state = 'running', ?4, rested_at),"
                   " expires_at = iif(state = 'running', nullif(?5, 0), expires_at),"
                   " save_at = iif(?1 = 'stopped', nullif(?6, 0), NULL) WHERE conversation = ?7",
                   state, used_at, (int64_t)bytes, now, expiry.free_at, expiry.save_at,
                   conversation);
}

static int record_rest(struct sandbox_slot *slot, const char *state, bool flushed,
                       struct error *err)
{
    struct service *service = slot->service;
    uint64_t bytes = service->driver->ops->disk_bytes(service->driver, slot->sandbox->disk);
    AUTO_TX struct db *tx = db_begin(service->db, err);

    if (!tx ||
        note_rest(tx, slot->conversation, state, slot->config, slot->desktop_used,
                  slot_last_use(slot), bytes, err) < 0 ||
        db_exec(tx, err,
                flushed
                    ? "UPDATE sandboxes SET flushed = delivered WHERE conversation = ?"
                    : "UPDATE sandboxes SET delivered = ifnull(flushed, 0) WHERE conversation = ?",
                slot->conversation) < 0 ||
        db_commit(tx, DB_DURABLE, err) < 0)
        return -1;
    scheduler_expect_disks(service);
    pthread_mutex_lock(&service->slots->lock);
    slot->disk_bytes = bytes;
    slot->unwritten_bytes = 0;
    pthread_mutex_unlock(&service->slots->lock);
    return 0;
}

int lifecycle_pause(struct sandbox_slot *slot, struct error *err)
{
    struct sandbox *sandbox = slot->sandbox;
    bool flushed;

    if (has_died(slot))
        return lifecycle_stop(slot, err);
    if (!sandbox || slot->paused)
        return 0;
    /* The disk stays, so a copy that fails now is only made later. */
    if (workdir_archive_is_on(slot->config) && workdir_archive_save(slot, sandbox, err) < 0)
        log_warn("%s", err->detail);
    output_delivery_before_pause(slot);
    if (sandbox->ops->pause(sandbox, err) < 0)
        return has_died(slot) ? lifecycle_stop(slot, err) : -1;
    slot_set(slot, sandbox, slot->config, true);
    flushed = sandbox->ops->flush(sandbox, err) == 0;
    return record_rest(slot, "paused", flushed, err) < 0 || !flushed ? -1 : 0;
}

int lifecycle_stop(struct sandbox_slot *slot, struct error *err)
{
    AUTO_JSON json_t *notices = json_array();
    struct sandbox *sandbox = slot->sandbox;
    bool flushed;
    int result;

    if (!sandbox || !slot->conversation) {
        lifecycle_end(slot, false);
        return 0;
    }
    if (has_died(slot))
        notice_add(notices, "sandbox_rebuilt", DIED);
    else
        activity_before_stop(slot);
    output_delivery_before_stop(slot);
    flushed = sandbox->ops->close(sandbox, true, err) == 0;
    if (!flushed)
        log_warn("stop a sandbox: %s", err->detail);
    result = record_rest(slot, "stopped", flushed, err);
    /* Until its row knows, it stays as a dead one, for the next call or the scheduler to stop. */
    if (result == 0 || slot->service->stopping)
        slot_set(slot, NULL, NULL, false);
    return result < 0 ? -1 : slot_add_notices(slot, notices, err);
}

void lifecycle_stop_because(struct sandbox_slot *slot, const json_t *notices)
{
    struct error err;

    run_notice_all(slot->service, slot->conversation, json_array_get(notices, 0));
    if (lifecycle_stop(slot, &err) < 0 || slot_add_notices(slot, notices, &err) < 0)
        log_warn("stop a sandbox: %s", err.detail);
}

void lifecycle_end(struct sandbox_slot *slot, bool keep_disk)
{
    struct error err;

    if (!slot->sandbox)
        return;
    if (slot->sandbox->ops->close(slot->sandbox, keep_disk, &err) < 0)
        log_warn("end a sandbox: %s", err.detail);
    slot_set(slot, NULL, NULL, false);
}

static int recover_one(struct service *service, struct db *tx, const json_t *row, struct error *err)
{
    AUTO_JSON json_t *notices = json_array();
    bool was_running = text_equal(doc_text(row, "state"), "running");
    bool at_risk = was_running && !text_equal(doc_text(row, "boot"), service->boot);
    int64_t conversation = doc_int(row, "conversation");

    json_array_extend(notices, doc_get(row, "notices"));
    notice_add(notices, "sandbox_rebuilt", "%s",
               at_risk ? "The host went down, and the sandbox was started again. Its programs have "
                         "ended, and what they wrote in the last 30 seconds without fsync may be "
                         "missing."
                       : DIED);
    if (db_exec(tx, err, "UPDATE sandboxes SET notices = ? WHERE conversation = ?", notices,
                conversation) < 0)
        return -1;
    /* The last use of a running one was not recorded, and may have been a moment ago. */
    return note_rest(tx, conversation, "stopped", doc_get(row, "settings"), false,
                     was_running ? clock_wall_ms() : doc_time_ms(row, "used_at"),
                     service->driver->ops->disk_bytes(service->driver, doc_text(row, "disk")), err);
}

int lifecycle_recover(struct service *service, struct error *err)
{
    AUTO_TX struct db *tx = db_begin(service->db, err);
    AUTO_JSON json_t *rows =
        tx ? db_rows(tx, err, "SELECT * FROM sandboxes WHERE state IN ('running', 'paused')")
           : NULL;
    const json_t *row;
    size_t i;

    if (!rows)
        return -1;
    json_array_foreach (rows, i, row)
        if (recover_one(service, tx, row, err) < 0)
            return -1;
    /* If the host has been down, attachments that were not flushed are copied in again. */
    if (db_exec(tx, err,
                "UPDATE sandboxes INDEXED BY unflushed_sandboxes SET delivered = ifnull(flushed, 0)"
                " WHERE disk IS NOT NULL AND boot <> ? AND delivered <> ifnull(flushed, 0)",
                service->boot) < 0)
        return -1;
    return db_commit(tx, DB_FAST, err);
}
