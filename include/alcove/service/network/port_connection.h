/* A connection from outside to a port in a conversation's sandbox: a preview's, or a desktop's. */
#pragma once

#include "alcove/service/lifecycle/lease.h"

#define PORT_CONNECTION_MAX_PER_SANDBOX 256
#define PORT_CONNECTION_DESKTOP 5900 /* which is never a preview */

struct port_connection {
    struct lease lease;
    int socket; /* which doesn't block */
};

#define AUTO_PORT_CONNECTION __attribute__((cleanup(port_connection_end)))

/*
 * Wakes a paused sandbox if something listens there, and keeps it awake. It never starts one, in
 * which nothing could listen: that fails with SANDBOX_PORT_CLOSED too. `connection` must be zeroed.
 */
int port_connection_begin(struct service *service, int64_t conversation, uint16_t port,
                          struct port_connection *connection, struct error *err);
/* For a connection that lasts: from now on only port_connection_note_input() counts as use. */
void port_connection_linger(struct port_connection *connection);
/* Wakes the sandbox, and restarts its idle time. */
int port_connection_note_input(struct port_connection *connection, struct error *err);
void port_connection_end(struct port_connection *connection);

/* The driver's ports(), without waking the sandbox. Empty if none is live. */
json_t *port_connection_list_ports(struct service *service, int64_t conversation,
                                   struct error *err);
