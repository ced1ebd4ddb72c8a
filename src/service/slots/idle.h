/*
 * Pausing and stopping sandboxes that are idle, and expiring the disks of those at rest. Programs
 * that compute keep a sandbox awake between calls.
 */
#pragma once

#include "alcove/base/error.h"
#include "alcove/service/slots/slot.h"

/* With the registry's lock held: has the scheduler look again at a slot's next deadline. */
void idle_schedule(const struct sandbox_slot *slot);

/* For the scheduler: these start what is due, and give the time of the next. */
int idle_round(struct service *service, int64_t *due_at, struct error *err);
int idle_expiry_round(struct service *service, int64_t *due_at, struct error *err);

/* After service_interrupt(): returns when no sandbox is live. */
void idle_drain(struct service *service);

/* With no lock held: whether its programs compute, by watching them for a second. */
bool idle_is_computing(struct service *service, int64_t conversation, const struct config *config);
