/*
 * Limits on live sandboxes, memory and stored bytes, for the host and for each workspace. Memory is
 * what sandboxes use, less what the kernel can drop; not the sum of their limits.
 */
#pragma once

#include "alcove/service/slots/slot.h"

/* Of the host, with a NULL workspace, or of one workspace. */
struct capacity_scope {
    const char *workspace;
    struct capacity_measure {
        int64_t used, limit;
    } sandboxes, memory_bytes, disk_bytes;
    int64_t volume_room; /* what the state volume has free beyond its reserve */
};

enum {
    CAPACITY_WORKSPACE,
    CAPACITY_HOST,
    CAPACITY_SCOPES
};

/* Without a workspace, both scopes are the host. Its limit on bytes keeps the reserve free. */
int capacity_measure(struct service *service, const char *workspace,
                     struct capacity_scope scopes[CAPACITY_SCOPES], struct error *err);

/*
 * With the slot's lock held: counts it as live, after making room or waiting a little for some.
 * `row` is its row in `sandboxes`, if it has one. A sandbox that has files starts even where more
 * is stored than is allowed, so that it can be cleaned up.
 */
int make_room_for_sandbox(struct sandbox_slot *slot, const json_t *row, struct error *err);
/* With the slot's lock held: but no code runs in it while that is far more. */
int make_room_for_run(struct sandbox_slot *slot, struct error *err);
/* After make_room_for_sandbox(), if the sandbox did not start. */
void capacity_withdraw(struct sandbox_slot *slot);
/* Makes room for this many more bytes, or fails with 503. */
int make_room(struct service *service, const char *workspace, int64_t bytes, struct error *err);
/* The same for a new blob, which in an object store needs no room on the volume. */
int make_room_for_blob(struct service *service, const char *workspace, int64_t bytes,
                       struct error *err);
/* The same for a copy of `disk`, whose bytes count already. No conversation's own disk goes for it.
 */
int make_room_for_copy(struct service *service, const char *workspace, const char *disk,
                       struct error *err);
bool capacity_has_room(struct service *service, const char *workspace, int64_t bytes);
/* Makes no room: fails with 503 if a saved workspace that grows by this much exceeds the share. */
int capacity_check_share(struct service *service, const char *workspace, int64_t bytes,
                         struct error *err);

/*
 * The last line of defence, which makes no room and is cheap enough to call before each write:
 * fails with 503 if this many more bytes would leave less than half of the reserve.
 */
int capacity_keep_reserve(struct service *service, int64_t bytes, struct error *err);
/* Before any use of a sandbox: the same for no bytes, after trying to make room. */
int make_room_on_volume(struct service *service, struct error *err);
/* Whether the state volume has room, beyond its reserve, for all that memory could hold. */
bool capacity_is_ample(struct service *service);
