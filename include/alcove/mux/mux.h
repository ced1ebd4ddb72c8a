/*
 * Messages and one-way streams over packet.h, the same at both ends. A stream is read from a
 * descriptor at its source and written to one at its sink. No more than MUX_WINDOW of it is on the
 * way, so one that nobody reads holds up no other. It does no locking, and never waits.
 */
#pragma once

#include <poll.h>

#include "alcove/mux/packet.h"

#define MUX_WINDOW (512U << 10)

/* It may use the mux. `bytes` need not be aligned. */
typedef void mux_message_fn(void *data, uint32_t id, const char *bytes, size_t length);

struct mux {
    struct packets packets;
    struct buf inbox;
    struct mux_stream *streams;
    size_t stream_count;
    size_t message_max;
    mux_message_fn *take_message;
    void *data;
};

void mux_open(struct mux *mux, size_t message_max, mux_message_fn *take_message, void *data);
void mux_release(struct mux *mux);

/* The two parts arrive as one message. */
void mux_send(struct mux *mux, uint32_t id, const void *head, size_t head_length, const void *body,
              size_t body_length);
/* Gives the number of whole packets, or fails if the peer has broken the rules. */
int mux_receive(struct mux *mux, const void *wire, size_t length, struct error *err);

/* These take the descriptor, which must not block. Bytes for a missing sink are dropped. */
void mux_add_source(struct mux *mux, uint32_t id, int fd);
void mux_add_sink(struct mux *mux, uint32_t id, int fd);
bool mux_has(const struct mux *mux, uint32_t id);
/* Ends a source after what can be read of it now, though something may still hold its other end. */
void mux_finish(struct mux *mux, uint32_t id);
/* Ends a stream at both ends, also one that was never added at this one. */
void mux_close(struct mux *mux, uint32_t id);
/* Writes what the sinks will take, and closes every descriptor. */
void mux_abandon(struct mux *mux);

/* Fills `stream_count` entries. When any is ready, call mux_move(). */
void mux_watch(const struct mux *mux, struct pollfd *watched);
void mux_move(struct mux *mux);
