/* What the gateway's own files share. Unless marked, only the reactor's thread changes it. */
#pragma once

#include <stdatomic.h>

#include "alcove/egress/credential.h"
#include "alcove/gateway/proxy/sandbox_egress.h"
#include "gateway/dns/fake_ip.h"
#include "gateway/loop/queue.h"

struct gateway {
    struct reactor *reactor;
    struct resolver *resolver;
    struct upstream *upstream;
    struct ca *ca;
    struct relay_buffer *buffer;
    void (*log)(void *data, const struct gateway_record *record);
    void *log_data;
    size_t connection_count;
    size_t max_connections;
};

struct sandbox_egress {
    struct gateway *gateway;
    struct egress *policy;
    struct credentials credentials;
    struct mask *mask; /* for the log */
    int64_t owner;
    bool closed;
    bool reopening; /* once all that was sent meanwhile has been refused */

    struct reactor_watch listener;
    struct reactor_watch resolver;
    struct reactor_timer accept_again;
    struct reactor_timer answer_again;
    struct queue queue;    /* of its connections and DNS clients */
    atomic_bool accepting; /* read by other threads */

    struct fake_ips names;
    struct denials denials;                /* has its own lock */
    int64_t connection_rate, refusal_rate; /* see rate_limit.h */
    LIST_HEAD(, connection) connections;
    LIST_HEAD(, dns_client) dns_clients;
    size_t connection_count; /* of both lists */
};

/* For any thread. */
void gateway_log(const struct gateway *gateway, const struct mask *mask,
                 struct gateway_record record);

/* For the reactor's thread: may the sandbox ask for this host now? */
int sandbox_egress_check(const struct sandbox_egress *sandbox, const struct host *host,
                         uint16_t port, struct error *err);
/* Reports what was refused before it became a connection. */
void sandbox_egress_refuse(struct sandbox_egress *sandbox, const struct host *host, uint16_t port,
                           const struct error *why);
void sandbox_egress_log(const struct sandbox_egress *sandbox, struct gateway_record *record);
/* Counts a connection in, with 1, or out, with -1. */
void sandbox_egress_count(struct sandbox_egress *sandbox, int change);
