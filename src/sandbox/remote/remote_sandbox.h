/* One live sandbox on a node, and the driver's operations on it. */
#pragma once

#include "sandbox/remote/agent_link.h"
#include "sandbox/remote/node_store.h"

struct box {
    struct sandbox sandbox;
    struct node *node;
    struct tether *tether;
    json_t *environment; /* the template's */
    json_t *rules;       /* its network, while that is not closed */
    char packages[ID_SIZE];
    bool temporary; /* it is deleted when it is closed, whatever is asked */
    atomic_bool has_tool[AGENT_TOOLS];

    pthread_mutex_t lock; /* held through each change of state */
    struct plane_access access;
    bool closed;
    bool network_closed;
    bool must_stop; /* its network could not be closed or changed */

    /* While it is paused, these answer in the agent's place. They change only while it is not. */
    pthread_mutex_t memo_lock;
    bool paused;
    struct sandbox_usage usage;
    json_t *ports;
};

static inline struct box *box_of(struct sandbox *sandbox)
{
    return (struct box *)sandbox;
}

struct box_order {
    struct node *node;
    const char *template; /* or a snapshot */
    const char *image, *packages;
    json_t *rules;
    bool kept;
};

/* A new sandbox, with a new disk. Fails with PLANE_NOT_FOUND if the template is not there. */
struct box *box_create(const struct box_order *order, struct error *err);
/* The sandbox of a ledger's row, with whatever ran in it ended. With NULL `rules` its network is
 * closed, if the service can do that. */
struct box *box_reopen(struct node *node, const json_t *row, json_t *rules, struct error *err);
/* Closes and releases one that nobody has been given. */
void box_discard(struct box *box, bool keep_disk);
int box_take_snapshot(struct box *box, struct ledger_entry entry, char id[ID_SIZE],
                      struct error *err);
/* A request that has no body, and whose answer has none. */
int box_order(struct box *box, struct agent_request request, struct error *err);

int box_close(struct sandbox *sandbox, bool keep_disk, struct error *err);
void box_free(struct sandbox *sandbox);
bool box_alive(struct sandbox *sandbox);
int box_pause(struct sandbox *sandbox, struct error *err);
int box_resume(struct sandbox *sandbox, struct error *err);
int box_flush(struct sandbox *sandbox, struct error *err);
int box_snapshot(struct sandbox *sandbox, char copy[ID_SIZE], struct error *err);
int box_usage(struct sandbox *sandbox, bool thorough, struct sandbox_usage *usage,
              struct error *err);
int box_set_network_closed(struct sandbox *sandbox, bool closed, struct error *err);
int box_set_network(struct sandbox *sandbox, const json_t *network, struct error *err);
int box_kill_tagged(struct sandbox *sandbox, uint64_t tag, struct error *err);
json_t *box_ports(struct sandbox *sandbox, struct error *err);
int box_connect(struct sandbox *sandbox, uint16_t port, struct error *err);
