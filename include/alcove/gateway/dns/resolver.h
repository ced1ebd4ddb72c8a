/* Looks names up on threads of its own, a few for each owner, so that none can stall another. */
#pragma once

#include "alcove/gateway/loop/reactor.h"
#include "alcove/net/host.h"

#define RESOLVER_MAX_ADDRESSES 16

struct resolver;
struct resolver_lookup;

struct resolver_question {
    const void *owner; /* whose share of the threads it uses */
    const struct host *host;
    bool searched; /* the machine's search list may add a domain to the name */
};

struct resolver_answer {
    struct address addresses[RESOLVER_MAX_ADDRESSES];
    size_t count;
    const char *failure; /* why there are none */
};

typedef void resolver_fn(void *data, const struct resolver_answer *answer);

struct resolver *resolver_new(struct reactor *reactor);
/* Every lookup has ended or was cancelled. Does not wait for the threads. */
void resolver_free(struct resolver *resolver);

/* On the reactor's thread, where `done` is called later unless the lookup is cancelled. */
struct resolver_lookup *resolver_start(struct resolver *resolver,
                                       const struct resolver_question *question, resolver_fn *done,
                                       void *data);
/* A lookup that still waits for a thread sends no query. */
void resolver_cancel(struct resolver *resolver, struct resolver_lookup *lookup);
/* A running lookup outlasts its owner, and must not count against the next one at that address. */
void resolver_disown(struct resolver *resolver, const void *owner);
