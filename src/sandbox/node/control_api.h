/* The calls of E2B's control plane. `name` is the service's id of a sandbox or a snapshot. */
#pragma once

#include "sandbox/node/node.h"

#define PLANE_NOT_FOUND "node_lost_it"
#define PLANE_NAME_SIZE 256
/* A sandbox whose lease is not renewed is paused by the service, so none outlives the daemon. */
#define PLANE_LEASE_S 180

/* The keys of a sandbox's metadata. */
#define PLANE_OWNER "alcove"
#define PLANE_ITEM "alcove_item"

/* How to reach a running sandbox. */
struct plane_access {
    char name[PLANE_NAME_SIZE];
    char url[2 * PLANE_NAME_SIZE + 2048];
    char token[NODE_TOKEN_SIZE];
};

struct plane_order {
    const char *template;
    const char *item;
    const json_t *network; /* as from rules_translate() */
    bool kept;             /* when its lease runs out */
};

enum plane_pausing {
    PLANE_KEEP_MEMORY,
    PLANE_STOP,
    PLANE_STOP_URGENTLY /* it is tried even if the service seems to be down */
};

int plane_create(struct node *node, const struct plane_order *order, struct plane_access *access,
                 struct error *err);
/* Resumes it if need be. */
int plane_connect(struct node *node, const char *name, struct plane_access *access,
                  struct error *err);
json_t *plane_describe(struct node *node, const char *name, struct error *err);
int plane_renew(struct node *node, const char *name, struct error *err);
int plane_pause(struct node *node, const char *name, enum plane_pausing how, struct error *err);
int plane_set_network(struct node *node, const char *name, const json_t *network,
                      struct error *err);
int plane_snapshot(struct node *node, const char *name, const char *item,
                   char made[PLANE_NAME_SIZE], struct error *err);
/* One that is missing is no error. */
int plane_delete(struct node *node, const char *name, bool is_snapshot, struct error *err);

/* Those with this daemon's label, as objects with `name` and `item`. `between` runs after each
 * page, unless it is NULL. */
json_t *plane_list_own(struct node *node, bool snapshots, void (*between)(struct node *),
                       struct error *err);
/* An object with a member for each that the key can see, whoever made it. */
json_t *plane_list_names(struct node *node, bool snapshots, struct error *err);
/* Gives 0 only if a list that the service gives lacks it, since "not found" may mean a route. */
int plane_has(struct node *node, const char *name, bool is_snapshot, struct error *err);
/* After a call about it has failed with `err`, whose code is then no longer PLANE_NOT_FOUND. */
bool plane_is_lost(struct node *node, const char *name, bool is_snapshot, struct error *err);
/* Whether it accepts the key. It asks even a service that is taken to be down. */
bool plane_answers(struct node *node);
/* As the driver's templates(). */
json_t *plane_templates(struct node *node, struct error *err);
/* It asks, unless that is known. */
bool plane_rejects_key(struct node *node);
int plane_find_template(struct node *node, const char *template, struct error *err);
