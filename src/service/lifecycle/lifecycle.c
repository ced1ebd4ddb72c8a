#include "service/lifecycle/lifecycle.h"

#include "alcove/base/clock.h"
#include "alcove/base/log.h"
#include "alcove/base/text.h"
#include "alcove/service/core/notice.h"
#include "alcove/service/e2b/e2b_sandbox.h"
#include "alcove/service/files/attachment.h"
#include "alcove/service/lifecycle/activity.h"
#include "alcove/service/lifecycle/capacity.h"
#include "alcove/service/lifecycle/protect.h"
#include "alcove/service/outputs/output_delivery.h"
#include "alcove/service/runs/run.h"
#include "alcove/service/tenancy/conversation.h"
#include "service/daemon/scheduler.h"
#include "service/lifecycle/durable.h"
#include "service/lifecycle/expiry.h"
#include "service/lifecycle/rollout.h"
#include "service/lifecycle/slot_start.h"
#include "service/lifecycle/workdir_archive.h"

#define DIED                                                                                      \
    "The sandbox had died and was started again. Its files are kept; programs that were running " \
    "in it have ended."

static int load(const struct computer *computer, json_t **row, struct error *err)
{
    int found = db_row(computer->service->db, row, err,
                       "SELECT s.* FROM conversations c"
                       " LEFT JOIN sandboxes s ON s.conversation = c.serial WHERE c.serial = ?",
                       computer->conversation);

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

int lifecycle_tell(struct computer *computer, const json_t *notices, struct error *err)
{
    AUTO_JSON json_t *row = NULL, *all = json_array();
    const json_t *notice;
    size_t i;

    if (json_array_size(notices) == 0 || !computer->conversation)
        return 0;
    if (load(computer, &row, err) < 0)
        return -1;
    json_array_extend(all, doc_get(row, "notices"));
    json_array_foreach (notices, i, notice)
        notice_add(all, doc_text(notice, "code"), "%s", doc_text(notice, "detail"));
    computer->has_notices = true;
    return db_exec(computer->service->db, err,
                   "UPDATE sandboxes SET notices = ? WHERE conversation = ?", all,
                   computer->conversation);
}

json_t *lifecycle_take_notices(struct computer *computer)
{
    AUTO_JSON json_t *row = NULL;
    struct error err; /* they then stay for the run after */

    if (!computer->has_notices || load(computer, &row, &err) < 0 ||
        db_exec(computer->service->db, &err,
                "UPDATE sandboxes SET notices = NULL WHERE conversation = ?",
                computer->conversation) < 0)
        return NULL;
    computer->has_notices = false;
    return json_incref(doc_get(row, "notices"));
}

static int start(struct computer *computer, json_t *config, struct error *err)
{
    AUTO_JSON json_t *row = NULL, *notices = json_array();

    computer->outgrown = false;
    if (service_check_serving(computer->service, err) < 0 ||
        (computer->conversation && load(computer, &row, err) < 0) ||
        capacity_admit(computer, row, err) < 0)
        return -1;
    if (start_sandbox(computer, config, row, notices, err) == 0)
        return rental_follow(computer, err) < 0 ? -1 : lifecycle_tell(computer, notices, err);
    capacity_withdraw(computer);
    return -1;
}

int lifecycle_resume(struct computer *computer, struct error *err)
{
    if (!computer->paused)
        return 0;
    /* The row first, so that a disk in use never has a deadline. */
    if (db_exec(computer->service->db, err,
                "UPDATE sandboxes SET state = 'running', expires_at = NULL WHERE conversation = ?",
                computer->conversation) < 0 ||
        computer->sandbox->ops->resume(computer->sandbox, err) < 0)
        return -1;
    computer_set(computer, computer->sandbox, computer->config, false);
    durable_note_change(computer);
    return 0;
}

static bool has_died(struct computer *computer)
{
    return computer->sandbox && !computer->sandbox->ops->alive(computer->sandbox);
}

/* A start grows the disk, and is worth it as soon as that ends nothing. */
static bool should_restart(struct computer *computer)
{
    struct sandbox *sandbox = computer->sandbox;
    struct sandbox_activity activity;

    if (!sandbox || !computer->outgrown || !computer->conversation ||
        sandbox->ops->activity(sandbox, &activity, &(struct error){0}) < 0)
        return false;

    LOCK(&computer->service->computers->lock);

    return !activity.has_programs && computer->busy <= 1;
}

int lifecycle_wake(struct computer *computer, json_t *config, struct error *err)
{
    AUTO_JSON json_t *notices = json_array();

    if (!has_died(computer) && lifecycle_resume(computer, err) < 0 && !has_died(computer))
        return computer_blame_deletion(computer, err);
    if (((has_died(computer) || should_restart(computer)) && lifecycle_stop(computer, err) < 0) ||
        rollout_follow(computer, config, err) < 0 ||
        (!computer->sandbox && start(computer, config, err) < 0) ||
        rollout_show(computer, notices, err) < 0 || protect_follow(computer, err) < 0 ||
        attachment_deliver(computer, notices, err) < 0)
        return computer_blame_deletion(computer, err);
    return lifecycle_tell(computer, notices, err);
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

static int record_rest(struct computer *computer, const char *state, bool flushed,
                       struct error *err)
{
    struct service *service = computer->service;
    uint64_t bytes = service->driver->ops->disk_bytes(service->driver, computer->sandbox->disk);
    AUTO_TX struct db *tx = db_begin(service->db, err);

    if (!tx ||
        note_rest(tx, computer->conversation, state, computer->config, computer->desktop_used,
                  computer_last_use(computer), bytes, err) < 0 ||
        db_exec(tx, err,
                flushed
                    ? "UPDATE sandboxes SET flushed = delivered WHERE conversation = ?"
                    : "UPDATE sandboxes SET delivered = ifnull(flushed, 0) WHERE conversation = ?",
                computer->conversation) < 0 ||
        db_commit(tx, DB_DURABLE, err) < 0)
        return -1;
    janitor_expect_disks(service);
    pthread_mutex_lock(&service->computers->lock);
    computer->disk_bytes = bytes;
    computer->unwritten_bytes = 0;
    pthread_mutex_unlock(&service->computers->lock);
    return 0;
}

int lifecycle_pause(struct computer *computer, struct error *err)
{
    struct sandbox *sandbox = computer->sandbox;
    bool flushed;

    if (has_died(computer))
        return lifecycle_stop(computer, err);
    if (!sandbox || computer->paused)
        return 0;
    /* The disk stays, so a copy that fails now is only made later. */
    if (persist_is_on(computer->config) && persist_save(computer, sandbox, err) < 0)
        log_warn("%s", err->detail);
    delivery_before_pause(computer);
    if (sandbox->ops->pause(sandbox, err) < 0)
        return has_died(computer) ? lifecycle_stop(computer, err) : -1;
    computer_set(computer, sandbox, computer->config, true);
    flushed = sandbox->ops->flush(sandbox, err) == 0;
    return record_rest(computer, "paused", flushed, err) < 0 || !flushed ? -1 : 0;
}

int lifecycle_stop(struct computer *computer, struct error *err)
{
    AUTO_JSON json_t *notices = json_array();
    struct sandbox *sandbox = computer->sandbox;
    bool flushed;
    int result;

    if (!sandbox || !computer->conversation) {
        lifecycle_end(computer, false);
        return 0;
    }
    if (has_died(computer))
        notice_add(notices, "sandbox_rebuilt", DIED);
    else
        activity_before_stop(computer);
    delivery_before_stop(computer);
    flushed = sandbox->ops->close(sandbox, true, err) == 0;
    if (!flushed)
        log_warn("stop a sandbox: %s", err->detail);
    result = record_rest(computer, "stopped", flushed, err);
    /* Until its row knows, it stays as a dead one, for the next call or the janitor to stop. */
    if (result == 0 || computer->service->stopping)
        computer_set(computer, NULL, NULL, false);
    return result < 0 ? -1 : lifecycle_tell(computer, notices, err);
}

void lifecycle_stop_because(struct computer *computer, const json_t *notices)
{
    struct error err;

    run_notice_all(computer->service, computer->conversation, json_array_get(notices, 0));
    if (lifecycle_stop(computer, &err) < 0 || lifecycle_tell(computer, notices, &err) < 0)
        log_warn("stop a sandbox: %s", err.detail);
}

void lifecycle_end(struct computer *computer, bool keep_disk)
{
    struct error err;

    if (!computer->sandbox)
        return;
    if (computer->sandbox->ops->close(computer->sandbox, keep_disk, &err) < 0)
        log_warn("end a sandbox: %s", err.detail);
    computer_set(computer, NULL, NULL, false);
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
