/* The configuration of a sandbox in which a skill is built or tried. */
#pragma once

#include "alcove/sandbox/config_values.h"
#include <jansson.h>

#define BUILD_CONFIG_TIMEOUT_S 1800 /* of any one command */

/* Without `mirrors` it has no network. `skill_set` is what it starts with, or NULL. */
struct config *build_config_make(const struct config *from, const json_t *mirrors,
                                 json_t *skill_set, struct error *err);
/* A build sandbox's configuration, with the network that it gets once `config` has changed. */
struct config *build_config_reconcile(const struct config *of_build, const struct config *config,
                                      struct error *err);
