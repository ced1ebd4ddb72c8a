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

/* connection.c: the life of one connection from a sandbox to a host that it may ask for. */

/* Takes the descriptor. */
void connection_start(struct sandbox_egress *sandbox, int fd, const struct host *host,
                      uint16_t port);
/* Resets both ends of each. If the network is closed, the notices and the log say so. */
void connection_reset_all(struct sandbox_egress *sandbox);
/* After a change of the sandbox's policy: moves each to it, and resets those that it refuses. */
void connection_reset_refused(struct sandbox_egress *sandbox);
/* Resets those that may be signed in with one of the old credentials that the sandbox has lost. */
void connection_reset_withdrawn(struct sandbox_egress *sandbox, const struct credentials *old);

/* dns_server.c: a sandbox's DNS server. It answers from the policy alone, and never asks anyone. */

/* Answers some of the waiting datagrams. True if there may be more. */
bool dns_server_answer_datagrams(struct sandbox_egress *sandbox);
/* Serves a TCP client, and takes its descriptor. */
void dns_server_serve(struct sandbox_egress *sandbox, int fd);
void dns_server_reset_all(struct sandbox_egress *sandbox);
