/*
 * The server's places for connections. When all are taken, a newcomer gets that of a client for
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
enum conn_limit_proof {
    CONN_LIMIT_NO_PROOF,
    CONN_LIMIT_SHARED_URL, /* a preview's or a link's, which anybody may have been given */
    CONN_LIMIT_KEY,        /* or what stands for one */
};

struct conn_limit *seats_new(unsigned most, unsigned idle_timeout_s, struct metrics *metrics,
                             struct error *err);
void seats_free(struct conn_limit *seats);

/* Before a newcomer is taken in. It may shut another's socket down. False if there is no room. */
bool seats_make_room(struct conn_limit *seats);
/* The socket must stay open until conn_limit_leave(). */
struct conn_limit_entry *conn_limit_take(struct conn_limit *seats, int socket);
void conn_limit_leave(struct conn_limit_entry *seat);

/* The daemon's turn begins. False if the place has been given away, and nothing may be done. */
bool conn_limit_work(struct conn_limit_entry *seat);
/* The client's turn begins, after `moved` bytes of a body. */
void conn_limit_wait(struct conn_limit_entry *seat, enum conn_limit_proof proof, size_t moved);
/* The request has ended. */
void conn_limit_rest(struct conn_limit_entry *seat);
