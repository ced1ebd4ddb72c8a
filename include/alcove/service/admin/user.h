/* Users. They have no record of their own, only what belongs to them. */
#pragma once

#include "alcove/service/core/caller.h"
#include "alcove/service/core/service.h"

/*
 * Removes their keys, secrets, accounts and links in the caller's workspace, and if asked their
 * conversations. All that they have going on there ends.
 */
int user_remove(struct service *service, const struct caller *caller, const char *user,
                bool with_conversations, struct error *err);
