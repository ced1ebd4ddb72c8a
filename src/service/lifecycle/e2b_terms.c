
#include "service/lifecycle/e2b_terms.h"
#include "alcove/base/log.h"
#include "service/core/wakeup.h"
#include "service/lifecycle/lifecycle.h"

int e2b_terms_apply(struct sandbox_slot *slot, bool with_network, struct error *err)
{
    AUTO_JSON json_t *row = NULL;
    int found = db_row(slot_db(slot), &row, err,
                       "SELECT iif(paused, 0, ends_at) AS until, narrowing FROM rentals"
                       " WHERE conversation = ?",
                       slot_conversation(slot));

    if (found <= 0)
        return found;
    slot_keep_until(slot, doc_int(row, "until"));
    wakeup_one(slot_service(slot), SERVICE_E2B, 0);
    return with_network ? slot_override_network(slot, doc_get(row, "narrowing"), err) : 0;
}

int e2b_terms_reconcile(struct sandbox_slot *slot, struct error *err)
{
    struct error stopping;

    if (!slot_conversation(slot) || e2b_terms_apply(slot, true, err) == 0)
        return 0;
    /* Where the rules can't be applied, nothing may run. */
    if (lifecycle_stop(slot, &stopping) < 0)
        log_warn("stop a sandbox: %s", stopping.detail);
    return -1;
}
