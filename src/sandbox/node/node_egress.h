/* A network policy in E2B's terms: `denyOut`, and `allowOut`, which wins over it. */
#pragma once

#include "alcove/schema/doc.h"

/* Refuses, as a field's check does, a configuration's `network` that these can't express. */
json_t *node_egress_translate(const json_t *network, struct error *err);
json_t *node_egress_closed(void);
/* Whether a change leaves all allowed that was, as far as their entries show it. */
bool node_egress_only_add(const json_t *after, const json_t *before);
/* Whether what a service says of a sandbox's network is these rules. */
bool node_egress_are_in_force(const json_t *rules, const json_t *reported);
