/*
 * A byte stream that arrives whole and once, over a carrier that may drop, cut or repeat what it is
 * given. Each packet says where its bytes belong and how much its sender has received. Nothing here
 * keeps time: one end calls packet_start_over() when it has heard nothing new for a while.
 */
#pragma once

#include <stdint.h>

#include "alcove/base/buf.h"

#define PACKET_PAYLOAD_MAX (64U << 10)

struct packets {
    struct buf outbox;     /* append to it; bytes leave it once the peer has them */
    uint64_t acknowledged; /* the position of its first byte */
    uint64_t sent;
    uint64_t received;
    bool owes_ack; /* a packet is due even if there is nothing to send */
    bool asks_again;
    uint64_t asked_at; /* one more than `received` was when a gap was last seen */

    struct buf arriving;
    bool escaped;
};

#define PACKETS_INIT \
    ((struct packets){.outbox = {.limit = SIZE_MAX / 4, .secret = true}, .arriving.secret = true})

bool packet_is_due(const struct packets *packets);
/* Appends the next packet to `wire`. */
void packet_make(struct packets *packets, struct buf *wire);
/* Appends what is new to `inbox`, and counts the whole packets. Damaged ones are dropped. */
size_t packet_take(struct packets *packets, const void *wire, size_t length, struct buf *inbox);
/* Both ends send again whatever was not acknowledged. */
void packet_start_over(struct packets *packets);
void packet_release(struct packets *packets);
