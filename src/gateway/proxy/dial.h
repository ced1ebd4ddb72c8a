/* Resolves an allowed host, checks its addresses, and connects to one that it checked. */
#pragma once

#include "alcove/gateway/dns/resolver.h"
#include "alcove/gateway/proxy/upstream.h"
#include "alcove/gateway/rules/destination.h"

/* Gets a connected socket, which it takes, or else -1 and the reason. The dial is then gone. */
typedef void dial_fn(void *data, int fd, const struct error *failure);

struct dial_params {
    struct reactor *reactor;
    struct resolver *resolver;
    const struct upstream *upstream;
    const void *owner; /* whose share of the resolver it uses */
    const struct destination *to;
    char *address; /* ADDRESS_TEXT_SIZE bytes, set to each address as it is tried */
    dial_fn *done; /* never called from within dial_start */
    void *data;
};

struct dial *dial_start(const struct dial_params *params);
void dial_cancel(struct dial *dial);
