/* Disks that are still on a node which their configuration has left. */
#pragma once

#include "sandbox/node/node.h"

/* The driver's find_stranded(). `present` is the configuration's node, or NULL if it has none. */
json_t *stranded_disks_find(struct remote *remote, struct node *present, const json_t *disks,
                            bool even_if_up, struct error *err);
