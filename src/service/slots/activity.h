/* What keeps a sandbox awake between calls: programs that compute. */
#pragma once

#include "alcove/service/runs/run.h"
#include "alcove/service/slots/slot.h"

/*
 * For the scheduler. `rest_ms` is the idle time after which the sandbox is first put to rest.
 *
 * With the registry's lock held: gives when its programs must be measured, or 0 if they need not
 * be. Until it gives 0, the sandbox is not idle.
 */
int64_t activity_due_at(const struct sandbox_slot *slot, int64_t rest_ms);
/* With the slot's lock held, when that time has come. */
void activity_measure(struct sandbox_slot *slot, int64_t rest_ms);

/* With no lock held: whether its programs compute, by watching them for a second. */
bool activity_is_computing(struct service *service, int64_t conversation,
                           const struct config *config);
