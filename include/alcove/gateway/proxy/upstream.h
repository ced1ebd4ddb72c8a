/* The network beyond the daemon: which addresses are the machine's own, and the company's proxy. */
#pragma once

#include <jansson.h>

#include "alcove/gateway/dns/resolver.h"
#include "alcove/gateway/rules/destination.h"

struct outside_options {
    uint16_t daemon_port;
    const char *proxy;          /* http://[USER:PASSWORD@]HOST:PORT, or NULL or empty */
    const json_t *proxy_bypass; /* entries as in an allow list, or NULL */
    bool proxy_resolves;        /* give the proxy names, and trust it with where they lead */
};

struct outside_proxy {
    struct host host;
    uint16_t port;
    char *headers;      /* its Proxy-Authorization line, or empty */
    struct mask *login; /* what is secret in that, or NULL */
    bool resolves;
};

/* Never changes once it is made, so any thread may use it. */
struct outside *outside_new(const struct outside_options *options, struct error *err);
void outside_free(struct outside *outside);

/* The whole decision on one address of a host. */
int outside_check(const struct outside *outside, const struct destination *to,
                  const struct address *address, struct error *err);
/* Keeps the addresses that pass, IPv4 first if they are for a proxy. Refuses if none does. */
int outside_sift(const struct outside *outside, const struct destination *to,
                 struct resolver_answer *answer, struct error *err);
/* NULL where the connection is direct. */
const struct outside_proxy *outside_proxy_for(const struct outside *outside,
                                              const struct host *host, uint16_t port);
