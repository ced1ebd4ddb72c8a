/* Staying within the capacity, by stopping idle sandboxes and deleting what is expendable. */
#pragma once

#include "alcove/base/error.h"
#include "alcove/service/core/service.h"
#include "alcove/service/slots/slot.h"
#include "alcove/service/storage/sandbox_row.h"

/* Makes room for this many more bytes, or fails with 503. */
int make_room(struct service *service, const char *workspace, int64_t bytes, struct error *err);

/* The same for a new blob, which in an object store needs no room on the volume. */
int make_room_for_blob(struct service *service, const char *workspace, int64_t bytes,
                       struct error *err);

/* The same for a copy of `disk`, whose bytes count already. No conversation's own disk goes for it.
 */
int make_room_for_copy(struct service *service, const char *workspace, const char *disk,
                       struct error *err);

/* Before any use of a sandbox: capacity_keep_reserve() for no bytes, after trying to make room. */
int make_room_on_volume(struct service *service, struct error *err);

/*
 * With the slot's lock held: counts it as live, after making room or waiting for some, a little
 * beyond `asked_at`. A sandbox that has files starts even where more is stored than is allowed, so
 * that it can be cleaned up.
 */
int make_room_for_sandbox(struct sandbox_slot *slot, const struct sandbox_row *row,
                          int64_t asked_at, struct error *err);
/* With the slot's lock held: but no code runs in it while that is far more. */
int make_room_for_run(struct sandbox_slot *slot, struct error *err);

/* For the monitor, with no lock held, when it has found a shortage at this slot. */

/* Makes room for what its sandbox has written, or else stops it. */
void make_room_after_writes(struct sandbox_slot *slot);
/* Stops idle sandboxes; and the largest, if those in use have too much by themselves. */
void make_room_in_memory(struct sandbox_slot *slot);
