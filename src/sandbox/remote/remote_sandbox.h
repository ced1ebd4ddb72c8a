/* One live sandbox on a node, and the driver's operations on it. */
#pragma once

#include "sandbox/remote/agent_link.h"
#include "sandbox/remote/node_store.h"

struct remote_sandbox {
    struct sandbox sandbox;
    struct node *node;
    struct agent_link *link;
    json_t *environment; /* the template's */
    json_t *rules;       /* its network, while that is not closed */
    char packages[ID_SIZE];
    bool temporary; /* it is deleted when it is closed, whatever is asked */
    atomic_bool has_tool[NODE_AGENT_TOOLS];

    struct lock lock; /* held through each change of state */
    struct control_api_access access;
    bool closed;
    bool network_closed;
    bool must_stop; /* its network could not be closed or changed */

    /* While it is paused, these answer in the agent's place. They change only while it is not. */
    struct lock cache_lock;
    bool paused;
    struct sandbox_usage usage;
    json_t *ports;
};

static inline struct remote_sandbox *remote_sandbox_of(struct sandbox *sandbox)
{
    return (struct remote_sandbox *)sandbox;
}

struct remote_sandbox_params {
    struct node *node;
    const char *template; /* or a snapshot */
    const char *image, *packages;
    json_t *rules;
    bool kept;
};

/* A new sandbox, with a new disk. Fails with CONTROL_API_NOT_FOUND if the template is not there. */
struct remote_sandbox *remote_sandbox_create(const struct remote_sandbox_params *params,
                                             struct error *err);
/* The sandbox of a row of `remote_items`, with whatever ran in it ended. With NULL `rules` its
 * network is closed, if the service can do that. */
struct remote_sandbox *remote_sandbox_reopen(struct node *node, const json_t *row, json_t *rules,
                                             struct error *err);
int remote_sandbox_snapshot(struct remote_sandbox *instance, struct node_store_entry entry,
                            char id[ID_SIZE], struct error *err);
/* A request that has no body, and whose answer has none. */
int remote_sandbox_ask(struct remote_sandbox *instance, struct node_agent_request request,
                       struct error *err);

int remote_sandbox_close(struct sandbox *sandbox, bool keep_disk, struct error *err);
void remote_sandbox_free(struct sandbox *sandbox);
bool remote_sandbox_alive(struct sandbox *sandbox);
int remote_sandbox_pause(struct sandbox *sandbox, struct error *err);
int remote_sandbox_resume(struct sandbox *sandbox, struct error *err);
int remote_sandbox_flush(struct sandbox *sandbox, struct error *err);
int remote_sandbox_usage(struct sandbox *sandbox, bool thorough, struct sandbox_usage *usage,
                         struct error *err);
int remote_sandbox_set_network_closed(struct sandbox *sandbox, bool closed, struct error *err);
int remote_sandbox_set_network(struct sandbox *sandbox, const json_t *network, struct error *err);
int remote_sandbox_kill_tagged(struct sandbox *sandbox, uint64_t tag, struct error *err);
json_t *remote_sandbox_ports(struct sandbox *sandbox, struct error *err);
int remote_sandbox_connect(struct sandbox *sandbox, uint16_t port, struct error *err);
