/* The tables `nodes` and `remote_items`: what this daemon keeps on other hosts. */
#pragma once

#include "sandbox/node/node.h"

#define NODE_STORE_DISK "disk"
#define NODE_STORE_LAYER "layer"
#define NODE_STORE_START "start"

struct node_store_entry {
    const char *role;
    bool is_snapshot;
    const char *image, *packages, *recipe;
};

/* Makes a node for each row, and has its maintenance thread look for what was left there. */
int node_store_load_nodes(struct remote *remote, struct error *err);
/* Nodes last as long as the driver. */
struct node *node_store_node_for(struct remote *remote, const json_t *connection);
struct node *node_store_node_of(struct remote *remote, const json_t *row);

/* Before the thing is asked for, so that a sweep leaves it alone and a crash can't hide it. */
int node_store_add(struct node *node, const struct node_store_entry *entry, char id[ID_SIZE],
                   struct error *err);
int node_store_name(struct remote *remote, const char *id, const char *name,
                    enum db_durability durability, struct error *err);
/* Another id for a snapshot, which stays until the last of them is doomed. */
int node_store_share(struct remote *remote, const char *id, char copy[ID_SIZE], struct error *err);
/* To another connection to the same service. */
int node_store_move(struct node *node, const char *id, struct error *err);

/* Gives 1 and the row, if the thing was made and is not doomed. */
int node_store_find(struct remote *remote, const char *id, json_t **row, struct error *err);
/* The same for a start that is recent enough to have the template as it is. */
int node_store_find_start(struct remote *remote, const char *recipe, json_t **row,
                          struct error *err);
/* The ids in a role from before this start of the daemon. */
json_t *node_store_list_old(struct remote *remote, const char *role, struct error *err);

/* Leaves its removal to the maintenance thread. A layer takes its starts with it. */
int node_store_schedule_removal(struct remote *remote, const char *id, struct error *err);
/* For a caller that has failed already. */
void node_store_discard(struct remote *remote, const char *id);
int node_store_expire_starts(struct node *node, struct error *err);
/* Once the service has deleted it. */
int node_store_forget(struct remote *remote, const char *id, struct error *err);
