/* Users. They have no record of their own, only what belongs to them. */
#pragma once

#include "alcove/service/caller.h"
#include "alcove/service/service.h"

/* Removes their keys, secrets and accounts in the caller's workspace, and if asked conversations.
 */
int user_remove(struct service *service, const struct caller *caller, const char *user,
                bool with_conversations, struct error *err);
