/* Protection: while a conversation, or an open turn of it, is marked, nothing leaves it. */
#pragma once

#include "alcove/service/slots/slot.h"

/* A run of a protected turn may hold its documents, and so can't start once that turn is over. */
int protect_check_turn(struct db *db, int64_t turn, struct error *err);
/* With the slot's lock held: closes or reopens a live sandbox's network to match the marks. */
int protect_reconcile(struct sandbox_slot *slot, struct error *err);
/* The same for a conversation, after a change of its marks was committed. */
int protect_apply(struct service *service, int64_t conversation, struct error *err);
