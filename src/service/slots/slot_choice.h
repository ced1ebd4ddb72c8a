/*
 * Choosing the sandbox that gives way, in one workspace or with NULL in any. The caller may hold
 * another slot's lock, so none is waited for.
 */
#pragma once

#include "alcove/service/slots/slot.h"

enum slot_choice_want {
    SLOT_CHOICE_PLACE, /* among the live sandboxes */
    SLOT_CHOICE_MEMORY,
    SLOT_CHOICE_BYTES
};

/* Of those that have some of it to give. Gives a reference with its lock held, or NULL. */
struct sandbox_slot *slot_choice_lock_longest_idle(struct service *service, const char *workspace,
                                                   enum slot_choice_want want);
bool slot_choice_lock_if_idle(struct sandbox_slot *slot);
/* NULL unless those that are in use have more memory than `limit` by themselves. */
struct sandbox_slot *slot_choice_ref_largest(struct service *service, const char *workspace,
                                             int64_t limit);
