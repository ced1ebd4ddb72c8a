/* Giving up the files on nodes that a configuration has left, and that will not be back. */
#pragma once

#include "alcove/service/core/caller.h"
#include "alcove/service/core/service.h"

extern const struct field node_abandon_request_fields[], node_abandon_fields[];

/* `conversation` may be NULL, for all of them. Gives node_abandon_fields. */
json_t *node_abandon(struct service *service, const struct caller *caller,
                     const struct config *config, const char *conversation, struct error *err);
