/*
 * Taking a connection over from the HTTP server, to speak another protocol on it. The handler goes
 * on in the connection's thread, and the server closes the socket when that returns. It also shuts
 * the socket down when it stops, which is how the handler learns of that.
 *
 * This uses the socket and the TLS session that libmicrohttpd gives out. Its own upgrades won't do:
 * under TLS they relay through a socket pair, which never tells the handler that the client has
 * left.
 */
#pragma once

#include <gnutls/gnutls.h>
#include <poll.h>
#include <sys/types.h>

#include "alcove/http/handler/request.h"

struct upgrade {
    int socket;           /* only for upgrade_poll(); it fails if its peer vanishes */
    gnutls_session_t tls; /* or NULL */
};

/* Stands for the reply. */
struct upgrade upgrade_begin(struct request *request);
/* Agrees to a WebSocket. Each line of `headers` ends with CRLF. False if the client has gone. */
bool upgrade_accept(const struct upgrade *client, const char *headers);

/* Like recv() and send() that don't wait. After EAGAIN, the same bytes must be sent next. */
ssize_t upgrade_receive(const struct upgrade *client, void *bytes, size_t size);
ssize_t upgrade_send(const struct upgrade *client, const void *bytes, size_t length, bool more);
/* Like poll(), where the first entry is the client's. It also sees what TLS has already read. */
void upgrade_poll(const struct upgrade *client, struct pollfd *watched, size_t count,
                  int timeout_ms);

/* The time since bytes last left for the client. */
int64_t upgrade_quiet_ms(const struct upgrade *client);
/* Waits briefly for the client to finish, since closing with unread input loses unsent output. */
void upgrade_end(const struct upgrade *client);
