#include "alcove/service/lifecycle/slot_control.h"

#include "alcove/service/core/audit.h"
#include "alcove/service/lifecycle/lease.h"
#include "service/lifecycle/lifecycle.h"

int slot_control_rest(struct sandbox_slot *slot, const struct caller *caller,
                      const char *conversation, const char *interface,
                      enum slot_control_action action, struct error *err)
{
    bool is_stop = action == SLOT_CONTROL_STOP;

    if (slot_sandbox(slot) && (is_stop || !slot_is_paused(slot)))
        audit_rest(slot_db(slot), caller, conversation, interface, is_stop);
    if (!is_stop)
        slot_note_pause(slot, false);
    return (is_stop ? lifecycle_stop : lifecycle_pause)(slot, err);
}

int slot_control_apply(struct service *service, const struct caller *caller,
                       const struct conversation *conversation, enum slot_control_action action,
                       struct error *err)
{
    AUTO_SLOT struct sandbox_slot *slot = NULL;
    AUTO_LEASE struct lease lease = {0};

    if (action == SLOT_CONTROL_RESUME)
        return lease_files(service, caller, conversation, &lease, err);
    slot = slot_find(service, conversation->serial);
    if (!slot)
        return 0;

    SLOT_LOCK(slot);

    if (action == SLOT_CONTROL_PAUSE && slot_refuse_during_run(slot, err) < 0)
        return -1;
    return slot_control_rest(slot, caller, conversation->id, "api", action, err);
}
