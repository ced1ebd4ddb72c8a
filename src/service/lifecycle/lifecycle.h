/*
 * A sandbox's states. Each function here needs the slot's lock held.
 *
 *   none ──wake──▶ running ◀──wake── paused       frozen, with its memory
 *    ▲                │ ▲               │
 *    └──free── stopped ◀┴──────stop─────┘         only its disk
 */
#pragma once

#include "alcove/service/slots/slot.h"

/*
 * Makes it run from any state, a dead sandbox included, with its skills and attachments. `asked_at`
 * is when the call began to wait for the lock; monotonic.
 */
int lifecycle_wake(struct sandbox_slot *slot, struct config *config, int64_t asked_at,
                   struct error *err);
/* These leave a sandbox alone that is already there or beyond. A pause is durable, or fails. */
int lifecycle_pause(struct sandbox_slot *slot, struct error *err);
int lifecycle_stop(struct sandbox_slot *slot, struct error *err);
/* Stops it, and tells why: to its runs, and to the next. */
PRINTF(3, 4)
void lifecycle_stop_because(struct sandbox_slot *slot, const char *code, const char *format, ...);
/* Tells the next run that programs have ended. */
int lifecycle_note_programs_ended(struct sandbox_slot *slot, struct error *err);
/* Ends the sandbox without a word to the database, whose row no longer stands for it. */
void lifecycle_end(struct sandbox_slot *slot, bool keep_disk);

/* Thaws it without counting that as use, since what is frozen can't be killed everywhere. */
int lifecycle_resume(struct sandbox_slot *slot, struct error *err);

/*
 * With no lock: gives 1 and the configuration for waking a conversation that has had a sandbox,
 * or 0. If that was deleted, its files stay within reach by what the sandbox last had.
 */
int lifecycle_last_config(struct service *service, int64_t conversation, struct config **config,
                          struct error *err);

/* With no lock, after conversations were deleted: ends their runs and sandboxes. Each row has
 * `serial`. */
int lifecycle_end_deleted(struct service *service, const char *workspace, const json_t *rows,
                          struct error *err);

/* At start-up, with no lock: the sandboxes of the last daemon have ended with it. */
int lifecycle_recover(struct service *service, struct error *err);
