/* The configuration of a sandbox in which a skill is built or tried. */
#pragma once

#include <jansson.h>

#define BUILD_CONFIG_TIMEOUT_S 1800 /* of any one command */

/* Without `mirrors` it has no network. `skill_set` is what it starts with, or NULL. */
json_t *build_config_make(const json_t *from, const json_t *mirrors, json_t *skill_set);
/* A build sandbox's configuration, with the network that it gets once `config` has changed. */
json_t *build_config_reconcile(const json_t *of_build, const json_t *config);
