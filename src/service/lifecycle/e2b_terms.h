/* What an E2B sandbox's deadline and network rules mean for its slot, whose lock is held. */
#pragma once

#include "alcove/base/error.h"
#include "alcove/service/slots/slot.h"
#include <stdbool.h>

/* Does nothing to any other conversation. */
int e2b_terms_apply(struct sandbox_slot *slot, bool with_network, struct error *err);
/* Applies both, before a new sandbox runs anything, or else stops it. */
int e2b_terms_reconcile(struct sandbox_slot *slot, struct error *err);
