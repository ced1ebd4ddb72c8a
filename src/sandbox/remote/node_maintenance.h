/*
 * A thread for each node in use, so that a slow one holds up no other. It renews the leases of
 * running sandboxes, removes what is doomed, and searches for what has this daemon's label but no
 * row.
 */
#pragma once

#include "sandbox/node/node.h"

enum steward_task {
    STEWARD_LATER, /* only the search that comes round by itself */
    STEWARD_REMOVE,
    STEWARD_SEARCH
};

/* Starts it if need be. */
int steward_wake(struct node *node, enum steward_task task, struct error *err);
int steward_keep(struct node *node, const char *sandbox, struct error *err);
void steward_let_go(struct node *node, const char *sandbox);
void steward_stop(struct node *node);
