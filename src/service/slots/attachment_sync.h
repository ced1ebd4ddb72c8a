/* Copying a conversation's attachments into its sandbox. */
#pragma once

#include "alcove/base/error.h"
#include "alcove/service/slots/slot.h"

/*
 * Brings /workspace/uploads up to date, with the slot's lock held. What doesn't fit is added
 * to `notices`, and tried again at the next call.
 */
int attachment_sync(struct sandbox_slot *slot, json_t *notices, struct error *err);

/* A running sandbox gets the change now, for its background processes; any other when it wakes. */
void attachment_sync_after_change(struct service *service, int64_t conversation);
