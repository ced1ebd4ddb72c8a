/* The calls of E2B's control plane. `name` is the service's id of a sandbox or a snapshot. */
#pragma once

#include "sandbox/node/node.h"

#define CONTROL_API_NOT_FOUND "node_lost_it"
#define CONTROL_API_NAME_SIZE 256
/* A sandbox whose lease is not renewed is paused by the service, so none outlives the daemon. */
#define CONTROL_API_LEASE_S 180

/* The keys of a sandbox's metadata. */
#define CONTROL_API_OWNER "alcove"
#define CONTROL_API_ITEM "alcove_item"

/* How to reach a running sandbox. */
struct control_api_access {
    char name[CONTROL_API_NAME_SIZE];
    char url[2 * CONTROL_API_NAME_SIZE + 2048];
    char token[NODE_TOKEN_SIZE];
};

struct control_api_params {
    const char *template;
    const char *item;
    const json_t *network; /* as from node_egress_translate() */
    bool kept;             /* when its lease runs out */
};

enum control_api_pausing {
    CONTROL_API_KEEP_MEMORY,
    CONTROL_API_STOP,
    CONTROL_API_STOP_URGENTLY /* it is tried even if the service seems to be down */
};

int control_api_create(struct node *node, const struct control_api_params *params,
                       struct control_api_access *access, struct error *err);
/* Resumes it if need be. */
int control_api_connect(struct node *node, const char *name, struct control_api_access *access,
                        struct error *err);
json_t *control_api_describe(struct node *node, const char *name, struct error *err);
int control_api_renew(struct node *node, const char *name, struct error *err);
int control_api_pause(struct node *node, const char *name, enum control_api_pausing how,
                      struct error *err);
int control_api_set_network(struct node *node, const char *name, const json_t *network,
                            struct error *err);
int control_api_snapshot(struct node *node, const char *name, const char *item,
                         char made[CONTROL_API_NAME_SIZE], struct error *err);
/* One that is missing is no error. */
int control_api_delete(struct node *node, const char *name, bool is_snapshot, struct error *err);

/* Those with this daemon's label, as objects with `name` and `item`. `between` runs after each
 * page, unless it is NULL. */
json_t *control_api_list_own(struct node *node, bool snapshots, void (*between)(struct node *),
                             struct error *err);
/* An object with a member for each that the key can see, whoever made it. */
json_t *control_api_list_names(struct node *node, bool snapshots, struct error *err);
/* Gives 0 only if a list that the service gives lacks it, since "not found" may mean a route. */
int control_api_has(struct node *node, const char *name, bool is_snapshot, struct error *err);
/* After a call about it has failed with `err`, whose code it changes from CONTROL_API_NOT_FOUND. */
bool control_api_is_lost(struct node *node, const char *name, bool is_snapshot, struct error *err);
/* Whether it accepts the key. It asks even a service that is taken to be down. */
bool control_api_answers(struct node *node);
/* As the driver's templates(). */
json_t *control_api_templates(struct node *node, struct error *err);
/* It asks, unless that is known. */
bool control_api_rejects_key(struct node *node);
int control_api_find_template(struct node *node, const char *template, struct error *err);
