/* Trying a configuration out, step by step. */
#pragma once

#include "alcove/service/core/caller.h"
#include "alcove/service/core/service.h"

extern const struct field config_verify_request_fields[];
extern const struct field config_verify_fields[];

/*
 * Asks the driver; with `fully`, also makes a throwaway sandbox, runs scripts in it and deletes it.
 * A step that fails is part of the report, and those after it are skipped.
 */
json_t *config_verify(struct service *service, const struct caller *caller, struct config *config,
                      bool fully, const char *url);
