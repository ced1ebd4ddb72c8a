/* Pausing, resuming and stopping a conversation's sandbox on request. */
#pragma once

#include "alcove/service/lifecycle/slot.h"

enum control_action {
    CONTROL_PAUSE,
    CONTROL_RESUME,
    CONTROL_STOP
};

/* A pause is refused during a foreground run; a stop interrupts it. */
int control_apply(struct service *service, const struct caller *caller, const json_t *conversation,
                  enum control_action action, struct error *err);
/* With the computer's lock held: pauses or stops it, and audits that if it changes anything. */
int control_rest(struct computer *computer, const struct caller *caller, const char *conversation,
                 const char *interface, enum control_action action, struct error *err);
