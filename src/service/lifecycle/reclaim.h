/* Making room, in one workspace or with NULL in any. Each gives 1 if it has freed something. */
#pragma once

#include "alcove/service/slots/slot.h"
#include "service/slots/slot_choice.h"

/* Stops the sandbox that has been idle longest, of those that have some of it to give. */
int reclaim_sandbox(struct service *service, const char *workspace, enum slot_choice_want want,
                    struct error *err);
/*
 * Stops an idle sandbox whose disk has space to give back. Or else deletes a turn's snapshot; or
 * with none left the longest-idle disk of the system default, never that of a persistent workspace.
 * It deletes nothing if all of those together have less than `wanted_bytes`, or while a backup's
 * copy takes room that will soon be free again. If the room is for a copy, `copied` is its source:
 * that stays, and so does every conversation's own disk.
 */
int reclaim_bytes(struct service *service, const char *workspace, int64_t wanted_bytes,
                  const char *copied, struct error *err);
/* For the monitor, with no lock held, when it has found a shortage at this slot. */

/* Makes room for what its sandbox has written, or else stops it. */
void reclaim_disk_space(struct sandbox_slot *slot);
/* Stops idle sandboxes; and the largest, if those in use have too much by themselves. */
void reclaim_memory(struct sandbox_slot *slot);
