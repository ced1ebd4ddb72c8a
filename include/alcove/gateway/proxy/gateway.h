/*
 * The egress gateway: the only way out of every sandbox. docs/network.md describes what it allows.
 * All of these may be called from any thread but the gateway's own.
 */
#pragma once

#include "alcove/gateway/proxy/upstream.h"

/* One connection that has ended, or one that was refused. */
struct gateway_record {
    int64_t owner; /* as given to sandbox_egress_attach */
    const char *host;
    uint16_t port;       /* 0 for a name that was refused at its lookup */
    const char *address; /* the one that was connected to, or empty */
    int64_t started_ms;  /* since the epoch */
    int64_t duration_ms;
    uint64_t bytes_sent;
    uint64_t bytes_received;
    const struct error *failure; /* NULL if it was allowed throughout */
};

struct gateway_options {
    const char *ca_pem;       /* see ca_open */
    const char *extra_ca_pem; /* or NULL */
    struct upstream_options upstream;
    /* Called on the gateway's thread, so it must not block, and on that of a fetch. */
    void (*log)(void *data, const struct gateway_record *record);
    void *log_data;
};

struct gateway *gateway_start(const struct gateway_options *options, struct error *err);
/* Every sandbox has been detached, and no fetch is running. */
void gateway_stop(struct gateway *gateway);

const struct ca *gateway_ca(const struct gateway *gateway);
