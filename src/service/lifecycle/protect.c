#include "alcove/service/lifecycle/protect.h"

#include "alcove/service/execution/operation.h"
#include "alcove/service/tenancy/conversation.h"
#include "service/lifecycle/lifecycle.h"

int conversation_is_protected(struct db *db, int64_t conversation, struct error *err)
{
    int64_t protected = 0;
    int found = db_int(db, &protected, err,
                       "SELECT protected OR EXISTS (SELECT 1 FROM turns INDEXED BY open_turns"
                       " WHERE conversation = ?1 AND open AND protected)"
                       " FROM conversations WHERE serial = ?1",
                       conversation);

    if (found <= 0)
        return found < 0 ? -1 : conversation_gone(err);
    return protected != 0;
}

int protect_check_turn(struct db *db, int64_t turn, struct error *err)
{
    int over = db_int(db, &(int64_t){0}, err,
                      "SELECT 1 FROM turns WHERE serial = ? AND protected AND NOT open", turn);

    if (over > 0)
        return error_set(err, ERROR_FORBIDDEN, "command_refused",
                         "its protected turn is over, so the network is no longer closed for it; "
                         "send it again in that turn");
    return over;
}

int protect_reconcile(struct sandbox_slot *slot, struct error *err)
{
    struct sandbox *sandbox = slot->sandbox;
    struct error closing;
    int protected;

    if (!sandbox || !slot->conversation)
        return 0;
    protected = conversation_is_protected(slot->service->db, slot->conversation, err);
    /* Where the marks can't be read, it closes. */
    if ((protected != 0) == slot->network_closed)
        return protected < 0 ? -1 : 0;
    if (sandbox->ops->set_network_closed(sandbox, protected != 0, &closing) < 0) {
        lifecycle_stop(slot, err);
        *err = closing;
        return -1;
    }
    slot->network_closed = protected != 0;
    return protected < 0 ? -1 : 0;
}

static int apply_to_sandbox(struct service *service, int64_t conversation, struct error *err)
{
    AUTO(slot_unref) struct sandbox_slot *slot = slot_find(service, conversation);

    if (!slot)
        return 0;

    SLOT_LOCK(slot);

    /* A sandbox that could not follow has been stopped, and starts again only if it can. */
    return protect_reconcile(slot, err) < 0 && slot->sandbox ? -1 : 0;
}

int protect_apply(struct service *service, int64_t conversation, struct error *err)
{
    if (apply_to_sandbox(service, conversation, err) < 0)
        return -1;
    return operation_deny_waiting(service, conversation, err);
}
