/* Pausing, resuming and stopping a conversation's sandbox on request. */
#pragma once

#include "alcove/service/core/caller.h"
#include "alcove/service/slots/slot.h"
#include "alcove/service/tenancy/conversation.h"

enum slot_control_action {
    SLOT_CONTROL_PAUSE,
    SLOT_CONTROL_RESUME,
    SLOT_CONTROL_STOP
};

/* A pause is refused during a foreground run; a stop interrupts it. */
int slot_control_apply(struct service *service, const struct caller *caller,
                       const struct conversation *conversation, enum slot_control_action action,
                       struct error *err);
/* With the slot's lock held: pauses or stops it, and audits that if it changes anything. */
int slot_control_rest(struct sandbox_slot *slot, const struct caller *caller,
                      const char *conversation, const char *interface,
                      enum slot_control_action action, struct error *err);
