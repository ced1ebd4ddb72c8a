/*
 * A thread for each node in use, so that a slow one holds up no other. It renews the leases of
 * running sandboxes, removes what is doomed, and searches for what has this daemon's label but no
 * row.
 */
#pragma once

#include "sandbox/node/node.h"

enum node_maintenance_task {
    NODE_MAINTENANCE_LATER, /* only the search that comes round by itself */
    NODE_MAINTENANCE_REMOVE,
    NODE_MAINTENANCE_SEARCH
};

/* Starts it if need be. */
int node_maintenance_wake(struct node *node, enum node_maintenance_task task, struct error *err);
int node_maintenance_keep_lease(struct node *node, const char *sandbox, struct error *err);
void node_maintenance_end_lease(struct node *node, const char *sandbox);
void node_maintenance_stop(struct node *node);
