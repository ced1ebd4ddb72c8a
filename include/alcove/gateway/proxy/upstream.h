/* The network beyond the daemon: which addresses are the machine's own, and the company's proxy. */
#pragma once

#include <jansson.h>

#include "alcove/gateway/dns/resolver.h"
#include "alcove/gateway/rules/destination.h"

struct upstream_options {
    uint16_t daemon_port;
    const char *proxy;          /* http://[USER:PASSWORD@]HOST:PORT, or NULL or empty */
    const json_t *proxy_bypass; /* entries as in an allow list, or NULL */
    bool proxy_resolves;        /* give the proxy names, and trust it with where they lead */
};

struct upstream_proxy {
    struct host host;
    uint16_t port;
    char *headers;      /* its Proxy-Authorization line, or empty */
    struct mask *login; /* what is secret in that, or NULL */
    bool resolves;
};

/* Never changes once it is made, so any thread may use it. */
struct upstream *upstream_new(const struct upstream_options *options, struct error *err);
void upstream_free(struct upstream *upstream);

/* The whole decision on one address of a host. */
int upstream_check(const struct upstream *upstream, const struct destination *to,
                   const struct address *address, struct error *err);
/* Keeps the addresses that pass, IPv4 first if they are for a proxy. Refuses if none does. */
int upstream_filter(const struct upstream *upstream, const struct destination *to,
                    struct resolver_answer *answer, struct error *err);
/* NULL where the connection is direct. */
const struct upstream_proxy *upstream_proxy_for(const struct upstream *upstream,
                                                const struct host *host, uint16_t port);
