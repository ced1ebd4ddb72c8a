/* What becomes of the disk of a sandbox that is at rest: it is saved if need be, and deleted. */
#pragma once

#include "alcove/service/slots/slot.h"

/* `rested_at` is when it stopped running. A pure function. */
struct sandbox_row_expiry expiry_of(const struct config *config, bool desktop_used, int64_t used_at,
                                    int64_t rested_at);

/* These need the slot's lock held. */

/* Does what is due, if anything is. */
int expiry_apply(struct sandbox_slot *slot, struct error *err);
/*
 * Deletes the disk for room, that of a persistent workspace only once the workspace is saved.
 * `owner` is for audit_eviction().
 */
int expiry_evict(struct sandbox_slot *slot, const json_t *owner, struct error *err);
