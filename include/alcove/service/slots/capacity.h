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

bool capacity_has_room(struct service *service, const char *workspace, int64_t bytes);
/* Makes no room: fails with 503 if a saved workspace that grows by this much exceeds the share. */
int capacity_check_share(struct service *service, const char *workspace, int64_t bytes,
                         struct error *err);

/*
 * The last line of defence, which makes no room and is cheap enough to call before each write:
 * fails with 503 if this many more bytes would leave less than half of the reserve.
 */
int capacity_keep_reserve(struct service *service, int64_t bytes, struct error *err);
/* Whether the state volume has room, beyond its reserve, for all that memory could hold. */
bool capacity_is_ample(struct service *service);

struct capacity_shortage {
    const char *workspace; /* or NULL, if it is the host's */
    int64_t bytes;
    struct error refusal;
};

/* Gives 1 if this many more bytes don't fit. `arriving` of them go to the object store. */
int capacity_find_shortage(struct service *service, const char *workspace, int64_t bytes,
                           int64_t arriving, struct capacity_shortage *shortage, struct error *err);
/* The scope that uses more memory than it may, or NULL. */
const struct capacity_scope *capacity_find_memory_excess(const struct capacity_scope *scopes);
/* Waits a moment for a sandbox to go or become idle. False once the deadline has passed. */
bool capacity_await_room(struct service *service, int64_t deadline);

/* The rest need the slot's lock held. */

/* Counts it as live, or else gives the scope that is full, and why in `err`. */
const struct capacity_scope *capacity_admit(struct sandbox_slot *slot,
                                            struct capacity_scope scopes[CAPACITY_SCOPES],
                                            struct error *err);
/* Takes that back; and counts it again if it is live after all. */
void capacity_withdraw(struct sandbox_slot *slot);
void capacity_recount(struct sandbox_slot *slot);
/* Whether far more was stored than is allowed when it started; and fails if that is still so. */
bool capacity_was_over_limit(const struct sandbox_slot *slot);
int capacity_check_over_limit(struct sandbox_slot *slot, struct error *err);
