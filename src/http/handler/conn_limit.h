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

struct seats;
struct seat;

/* What a connection's latest request has shown. */
enum seat_proof {
    SEAT_NO_PROOF,
    SEAT_SHARED_URL, /* a preview's or a link's, which anybody may have been given */
    SEAT_KEY,        /* or what stands for one */
};

struct seats *seats_new(unsigned most, unsigned idle_timeout_s, struct tally *tally,
                        struct error *err);
void seats_free(struct seats *seats);

/* Before a newcomer is taken in. It may shut another's socket down. False if there is no room. */
bool seats_make_room(struct seats *seats);
/* The socket must stay open until seat_leave(). */
struct seat *seat_take(struct seats *seats, int socket);
void seat_leave(struct seat *seat);

/* The daemon's turn begins. False if the place has been given away, and nothing may be done. */
bool seat_work(struct seat *seat);
/* The client's turn begins, after `moved` bytes of a body. */
void seat_wait(struct seat *seat, enum seat_proof proof, size_t moved);
/* The request has ended. */
void seat_rest(struct seat *seat);
