#include "service/lifecycle/lifecycle.h"

#include "alcove/base/log.h"
#include "alcove/base/text.h"
#include "alcove/service/core/notice.h"
#include "alcove/service/lifecycle/make_room.h"
#include "alcove/service/lifecycle/output_delivery.h"
#include "alcove/service/runs/run.h"
#include "alcove/service/slots/capacity.h"
#include "service/core/wakeup.h"
#include "service/lifecycle/e2b_terms.h"
#include "service/lifecycle/expiry.h"
#include "service/lifecycle/protect.h"
#include "service/lifecycle/rollout.h"
#include "service/lifecycle/slot_start.h"
#include "service/lifecycle/workdir_archive.h"
#include "service/slots/attachment_sync.h"
#include "service/slots/durable.h"
#include <stdarg.h>
#include <stdio.h>

#define DIED                                                                                      \
    "The sandbox had died and was started again. Its files are kept; programs that were running " \
    "in it have ended."

int lifecycle_last_config(struct service *service, int64_t conversation, struct config **config,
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
        *config = config_from_settings(doc_get(row, "settings"), err);
    return found < 0 || !*config ? -1 : 1;
}

static int start(struct sandbox_slot *slot, struct config *config, int64_t asked_at,
                 struct error *err)
{
    AUTO_SANDBOX_ROW struct sandbox_row row = {0};
    AUTO_JSON json_t *notices = json_array();

    if (service_check_serving(slot_service(slot), err) < 0 ||
        (slot_conversation(slot) && slot_load_row(slot, &row, err) < 0) ||
        make_room_for_sandbox(slot, &row, asked_at, err) < 0)
        return -1;
    if (slot_start(slot, config, &row, notices, err) == 0)
        return e2b_terms_reconcile(slot, err) < 0 ? -1 : slot_add_notices(slot, notices, err);
    capacity_withdraw(slot);
    return -1;
}

int lifecycle_resume(struct sandbox_slot *slot, struct error *err)
{
    if (!slot_is_paused(slot))
        return 0;
    /* The row first, so that a disk in use never has a deadline. */
    if (sandbox_row_resume(slot_db(slot), slot_conversation(slot), err) < 0 ||
        slot_sandbox(slot)->ops->resume(slot_sandbox(slot), err) < 0)
        return -1;
    slot_set(slot, slot_sandbox(slot), slot_config(slot), false);
    durable_note_change(slot);
    return 0;
}

int lifecycle_wake(struct sandbox_slot *slot, struct config *config, int64_t asked_at,
                   struct error *err)
{
    AUTO_JSON json_t *notices = json_array();

    if (!slot_has_died(slot) && lifecycle_resume(slot, err) < 0 && !slot_has_died(slot))
        return slot_blame_deletion(slot, err);
    if (((slot_has_died(slot) || slot_should_restart(slot)) && lifecycle_stop(slot, err) < 0) ||
        rollout_reconcile(slot, config, err) < 0 ||
        (!slot_sandbox(slot) && start(slot, config, asked_at, err) < 0) ||
        rollout_show(slot, notices, err) < 0 || protect_reconcile(slot, err) < 0 ||
        attachment_sync(slot, notices, err) < 0)
        return slot_blame_deletion(slot, err);
    return slot_add_notices(slot, notices, err);
}

static int record_rest(struct sandbox_slot *slot, const char *state, bool flushed,
                       struct error *err)
{
    struct service *service = slot_service(slot);
    uint64_t bytes = service->driver->ops->disk_bytes(service->driver, slot_sandbox(slot)->disk);
    AUTO_TX struct db *tx = db_begin(service->db, err);
    struct sandbox_row row = {.conversation = slot_conversation(slot),
                              .state = state,
                              .used_at = slot_last_use(slot),
                              .rested_at = clock_wall_ms(),
                              .disk_bytes = (int64_t)bytes};
    struct sandbox_row_expiry expiry =
        expiry_of(slot_config(slot), slot_used_desktop(slot), row.used_at, row.rested_at);

    if (!tx || sandbox_row_rest(tx, &row, expiry, err) < 0 ||
        sandbox_row_settle_delivered(tx, row.conversation, flushed, err) < 0 ||
        db_commit(tx, DB_DURABLE, err) < 0)
        return -1;
    wakeup_one(service, SERVICE_SANDBOXES, 0);
    slot_set_disk_bytes(slot, bytes);
    return 0;
}

int lifecycle_pause(struct sandbox_slot *slot, struct error *err)
{
    struct sandbox *sandbox = slot_sandbox(slot);
    bool flushed;

    if (slot_has_died(slot))
        return lifecycle_stop(slot, err);
    if (!sandbox || slot_is_paused(slot))
        return 0;
    /* The disk stays, so a copy that fails now is only made later. */
    if (slot_config(slot)->persistence.enabled && workdir_archive_save(slot, sandbox, err) < 0)
        log_warn("%s", err->detail);
    output_delivery_before_pause(slot);
    if (sandbox->ops->pause(sandbox, err) < 0)
        return slot_has_died(slot) ? lifecycle_stop(slot, err) : -1;
    slot_set(slot, sandbox, slot_config(slot), true);
    flushed = sandbox->ops->flush(sandbox, err) == 0;
    return record_rest(slot, "paused", flushed, err) < 0 || !flushed ? -1 : 0;
}

int lifecycle_note_programs_ended(struct sandbox_slot *slot, struct error *err)
{
    return slot_add_notice(
        slot, "programs_ended",
        "The sandbox was stopped, and the programs that were running in it have ended. "
        "Start again those that are still needed.",
        err);
}

static void note_any_programs(struct sandbox_slot *slot)
{
    struct sandbox *sandbox = slot_sandbox(slot);
    struct sandbox_activity seen;
    struct error err;

    if ((sandbox->ops->activity(sandbox, &seen, &err) < 0 || seen.has_programs) &&
        lifecycle_note_programs_ended(slot, &err) < 0)
        log_warn("leave a notice: %s", err.detail);
}

int lifecycle_stop(struct sandbox_slot *slot, struct error *err)
{
    struct sandbox *sandbox = slot_sandbox(slot);
    bool died, flushed;
    int result;

    if (!sandbox || !slot_conversation(slot)) {
        lifecycle_end(slot, false);
        return 0;
    }
    if (!(died = slot_has_died(slot)))
        note_any_programs(slot);
    output_delivery_before_stop(slot);
    flushed = sandbox->ops->close(sandbox, true, err) == 0;
    if (!flushed)
        log_warn("stop a sandbox: %s", err->detail);
    result = record_rest(slot, "stopped", flushed, err);
    /* Until its row knows, it stays as a dead one, for the next call or the scheduler to stop. */
    if (result == 0 || slot_service(slot)->stopping)
        slot_set(slot, NULL, NULL, false);
    return result == 0 && died ? slot_add_notice(slot, "sandbox_rebuilt", DIED, err) : result;
}

void lifecycle_stop_because(struct sandbox_slot *slot, const char *code, const char *format, ...)
{
    char detail[NOTICE_DETAIL_SIZE];
    struct error err;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(detail, sizeof(detail), format, arguments);
    va_end(arguments);
    run_notice_all(slot_service(slot), slot_conversation(slot), code, detail);
    if (lifecycle_stop(slot, &err) < 0 || slot_add_notice(slot, code, detail, &err) < 0)
        log_warn("stop a sandbox: %s", err.detail);
}

void lifecycle_end(struct sandbox_slot *slot, bool keep_disk)
{
    if (!slot_sandbox(slot))
        return;
    sandbox_discard(sandbox_ref(slot_sandbox(slot)), keep_disk);
    slot_set(slot, NULL, NULL, false);
}

int lifecycle_end_deleted(struct service *service, const char *workspace, const json_t *rows,
                          struct error *err)
{
    int result;

    wakeup_for_scrub(service);
    result = run_stop_deleted(service, workspace, err);
    DOC_EACH (row, rows) {
        AUTO_SLOT struct sandbox_slot *slot = slot_find(service, doc_int(row, "serial"));

        if (!slot)
            continue;
        run_stop_all(service, slot_conversation(slot), RUN_CANCELLED);

        SLOT_LOCK(slot);

        lifecycle_end(slot, false);
    }
    return result;
}

static int recover_one(struct service *service, struct db *tx, int64_t conversation,
                       struct error *err)
{
    AUTO_SANDBOX_ROW struct sandbox_row row = {0};
    AUTO_JSON json_t *notices = json_array();
    AUTO_CONFIG struct config *config = NULL;
    bool was_running;

    if (sandbox_row_load(tx, conversation, &row, err) < 0 ||
        !(config = config_from_settings(row.settings, err)))
        return -1;
    was_running = text_equal(row.state, "running");
    json_array_extend(notices, row.notices);
    notice_add(notices, "sandbox_rebuilt", "%s",
               was_running && !text_equal(row.boot, service->boot)
                   ? "The host went down, and the sandbox was started again. Its programs have "
                     "ended, and what they wrote in the last 30 seconds without fsync may be "
                     "missing."
                   : DIED);
    row.state = "stopped";
    row.rested_at = clock_wall_ms();
    /* The last use of a running one was not recorded, and may have been a moment ago. */
    if (was_running)
        row.used_at = row.rested_at;
    row.disk_bytes = (int64_t)service->driver->ops->disk_bytes(service->driver, row.disk);
    if (sandbox_row_set_notices(tx, conversation, notices, err) < 0)
        return -1;
    return sandbox_row_rest(tx, &row, expiry_of(config, false, row.used_at, row.rested_at), err);
}

int lifecycle_recover(struct service *service, struct error *err)
{
    AUTO_TX struct db *tx = db_begin(service->db, err);
    AUTO_JSON json_t *rows =
        tx ? db_rows(tx, err,
                     "SELECT conversation FROM sandboxes WHERE state IN ('running', 'paused')")
           : NULL;

    if (!rows)
        return -1;
    DOC_EACH (row, rows)
        if (recover_one(service, tx, doc_int(row, "conversation"), err) < 0)
            return -1;
    /* If the host has been down, attachments that were not flushed are copied in again. */
    if (sandbox_row_recover_delivered(tx, service->boot, err) < 0)
        return -1;
    return db_commit(tx, DB_FAST, err);
}
