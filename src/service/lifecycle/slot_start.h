/* Giving a slot a running sandbox: on its disk, from its saved workspace, or a fresh one. */
#pragma once

#include "alcove/service/slots/slot.h"

/*
 * For lifecycle.c, with the slot's lock held. `row` is all zero for a one-shot. What was lost is
 * added to `notices`.
 */
int slot_start(struct sandbox_slot *slot, struct config *config, const struct sandbox_row *row,
               json_t *notices, struct error *err);
/*
 * Gives 1 and a sandbox on a stopped one's disk, for the daemon's own use, or 0 if that disk is
 * lost. It has no network, and neither the row nor the slot knows of it. The caller closes it.
 */
int slot_start_offline(struct sandbox_slot *slot, const struct config *config,
                       const struct sandbox_row *row, struct sandbox **sandbox, struct error *err);
