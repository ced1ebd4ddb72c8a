#include "service/lifecycle/protect.h"

#include "alcove/service/core/audit.h"
#include "alcove/service/runs/run.h"
#include "service/lifecycle/lifecycle.h"

int protect_check_turn(struct db *db, int64_t turn, struct error *err)
{
    int over =
        db_exists(db, err, "SELECT 1 FROM turns WHERE serial = ? AND protected AND NOT open", turn);

    if (over > 0)
        return error_set(err, ERROR_FORBIDDEN, "command_refused",
                         "its protected turn is over, so the network is no longer closed for it; "
                         "send it again in that turn");
    return over;
}

int protect_reconcile(struct sandbox_slot *slot, struct error *err)
{
    struct sandbox *sandbox = slot_sandbox(slot);
    struct error closing;
    int protected;

    if (!sandbox || !slot_conversation(slot))
        return 0;
    protected = conversation_is_protected(slot_db(slot), slot_conversation(slot), err);
    /* Where the marks can't be read, it closes. */
    if ((protected != 0) == slot_is_network_closed(slot))
        return protected < 0 ? -1 : 0;
    if (sandbox->ops->set_network_closed(sandbox, protected != 0, &closing) < 0) {
        lifecycle_stop(slot, err);
        *err = closing;
        return -1;
    }
    slot_set_network_closed(slot, protected != 0);
    return protected < 0 ? -1 : 0;
}

static int apply_to_sandbox(struct service *service, int64_t conversation, struct error *err)
{
    AUTO_SLOT struct sandbox_slot *slot = slot_find(service, conversation);

    if (!slot)
        return 0;

    SLOT_LOCK(slot);

    /* A sandbox that could not be reconciled has been stopped, and starts again only if it can. */
    return protect_reconcile(slot, err) < 0 && slot_sandbox(slot) ? -1 : 0;
}

/* Tools' calls that wait for approval. */
static int deny_waiting(struct service *service, int64_t conversation, struct error *err)
{
    int protected = conversation_is_protected(service->db, conversation, err);
    AUTO_JSON json_t *rows = NULL;

    if (protected <= 0)
        return protected;
    rows = db_rows(service->db, err,
                   "SELECT id FROM runs JOIN traces ON run = serial WHERE conversation = ?"
                   " AND status = 'awaiting_approval' AND request ->> 'tool' IS NOT NULL",
                   conversation);
    DOC_EACH (row, rows) {
        AUTO(run_unref) struct run *run = run_find(service, doc_text(row, "id"));

        if (!run)
            continue;
        run_notice(
            run, "protected",
            "It no longer waits, since documents that may not leave were read. Nothing of it "
            "ran.");
        run_stop(run, RUN_DENIED);
        if (audit_explain(service->db, run->audit, "protected", err) < 0)
            return -1;
    }
    return rows ? 0 : -1;
}

int protect_apply(struct service *service, int64_t conversation, struct error *err)
{
    if (apply_to_sandbox(service, conversation, err) < 0)
        return -1;
    return deny_waiting(service, conversation, err);
}
