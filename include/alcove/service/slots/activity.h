/* What keeps a sandbox awake between calls: programs that compute, and clients that watch a run. */
#pragma once

#include "alcove/service/lifecycle/lease.h"
#include "alcove/service/runs/run.h"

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
bool activity_is_computing(struct service *service, int64_t conversation, const json_t *config);

/*
 * Until the lease is released, the sandbox of a background run that goes on is in use. If it was
 * paused for being idle, it is woken. For any other run, the lease stays empty.
 */
void lease_watch_run(struct run *run, struct lease *lease);

/* With the slot's lock held: tells the next run that programs have ended. */
int lifecycle_note_programs_ended(struct sandbox_slot *slot, struct error *err);
/* The same before a sandbox is stopped, if it has any. */
void activity_before_stop(struct sandbox_slot *slot);
