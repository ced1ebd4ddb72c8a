/*
 * The limit on the server's connections. At the limit, a new one displaces that of a client for
 * which the daemon is only waiting, so that slow and idle clients can't keep others out.
 *
 * Silent clients are dropped here too. libmicrohttpd's own time-out would count the daemon's time
 * against the client, and 1.0 ignores the call that restarts it.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "alcove/base/error.h"
#include "alcove/service/core/metrics.h"

struct conn_limit;
struct conn_limit_entry;

/* What a connection's latest request has shown. */
enum conn_limit_auth {
    CONN_LIMIT_NO_AUTH,
    CONN_LIMIT_SHARED_URL, /* a preview's or a link's, which anybody may have been given */
    CONN_LIMIT_KEY,        /* or what stands for one */
};

struct conn_limit *conn_limit_new(unsigned most, unsigned idle_timeout_s, struct metrics *metrics,
                                  struct error *err);
void conn_limit_free(struct conn_limit *limit);

/* Before a connection is added. It may shut another's socket down. False if there is no room. */
bool conn_limit_make_room(struct conn_limit *limit);
/* The socket must stay open until conn_limit_remove(). */
struct conn_limit_entry *conn_limit_add(struct conn_limit *limit, int socket);
void conn_limit_remove(struct conn_limit_entry *entry);

/* The daemon's turn begins. False if the connection was dropped, and nothing may be done. */
bool conn_limit_begin_work(struct conn_limit_entry *entry);
/* The client's turn begins, after `moved` bytes of a body. */
void conn_limit_await_client(struct conn_limit_entry *entry, enum conn_limit_auth auth,
                             size_t moved);
/* The request has ended. */
void conn_limit_end_request(struct conn_limit_entry *entry);
