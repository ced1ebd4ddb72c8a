/*
 * One service with one key, and HTTP to it. Errors never hold its address or its key, since people
 * who may not see the connection read them.
 */
#pragma once

#include <curl/curl.h>

#include "alcove/sandbox/driver.h"
#include "alcove/sandbox/node/node_settings.h"

#define NODE_UNAVAILABLE "node_unavailable"
#define NODE_REFUSED "node_refused"
#define NODE_IDLE_CLIENTS 8
#define NODE_TOKEN_SIZE 1024

struct remote {
    struct driver driver;
    struct remote_options options;
    char id_prefix[ID_SIZE];
    char label[ID_SIZE];             /* on all that this state directory has made */
    char node_agent_digest[ID_SIZE]; /* a digest of the program */
    int ending;                      /* readable once the driver is shut down */
    struct lock lock;
    struct node *nodes;
};

struct node {
    struct node *next;
    struct remote *remote;
    char id[ID_SIZE];
    json_t *connection;
    int64_t timeout_ms;
    atomic_bool rejected; /* its key was, when it was last used */

    struct lock lock; /* for what follows */
    CURLM *idle[NODE_IDLE_CLIENTS];
    size_t idle_count;
    bool down, probing;
    int64_t probe_at;
    struct error outage;
    struct node_maintenance *maintenance;
    char checked[ID_SIZE]; /* the image that was last found on it, and when */
    int64_t checked_at;
};

/* Takes part of a reply that succeeded. Giving false ends the exchange, which is then no error. */
typedef bool node_take_fn(void *data, const char *bytes, size_t length);

struct node_request {
    const char *method, *url;
    const char *const *headers; /* ends with NULL */
    const void *body;
    size_t length;
    const char *file_name; /* with it, the body is that file in a form */
    int64_t timeout_ms;    /* 0 for none, while the other host answers at all */
    const int *cancel;     /* a descriptor that ends it by becoming readable, or NULL */
    bool even_if_down;     /* node_ask() sends it even if the service seems to be down */
    node_take_fn *take;
    void *data;
};

struct node_reply {
    long status;
    struct buf body;
    char next_token[NODE_TOKEN_SIZE];
};

void node_reply_release(struct node_reply *reply);
#define AUTO_REPLY __attribute__((cleanup(node_reply_release)))

struct node *node_new(struct remote *remote, const char *id, const json_t *connection);
void node_free(struct node *node);
DEFINE_AUTO(struct node *, node_free);
const char *node_url(const struct node *node);

/* Any status is a success. */
int node_exchange(struct node *node, const struct node_request *request, struct node_reply *reply,
                  struct error *err);
/*
 * The same for a call that the service answers without a sandbox's help. After one has failed, the
 * others fail at once, but for one at a time that sees whether the service is back.
 */
int node_ask(struct node *node, const struct node_request *request, struct node_reply *reply,
             struct error *err);
/* Fills `err` from a reply that says no. */
int node_explain(const struct node *node, const char *doing, const struct node_reply *reply,
                 struct error *err);
