/* One end of a connection: a non-blocking socket, perhaps TLS, and the bytes it has yet to send. */
#pragma once

#include <openssl/types.h>
#include <sys/types.h>

#include "alcove/base/buf.h"
#include "alcove/gateway/loop/reactor.h"

#define STREAM_MAX_UNSENT (1024 * 1024)

struct stream {
    struct reactor_watch watch;
    SSL *tls;
    struct buf unsent;
    bool ended;  /* nothing more will be read */
    bool shut;   /* nothing more will be sent */
    bool broken; /* a read or a write failed */
    uint64_t sent;
    uint64_t received;
};

/* A stream with no socket yet; `ready` is called whenever it may have become possible to go on. */
struct stream stream_new(reactor_fn *ready, void *data);
/* Takes the descriptor, even if it fails. */
int stream_open(struct stream *stream, struct reactor *reactor, int fd, struct error *err);
/* With `reset` the peer sees an error, and what the kernel has not yet sent is thrown away. */
void stream_close(struct stream *stream, struct reactor *reactor, bool reset);

/* Has the kernel ask whether the peer still exists, whenever it has been silent for so long. */
void stream_keep_alive(const struct stream *stream, int idle_s);

/* Gives 1 when the TLS handshake is complete, 0 when it must wait, and -1 if it failed. */
int stream_handshake(struct stream *stream);
/* Gives the bytes read. With none, `ended` tells whether more may come. */
size_t stream_read(struct stream *stream, char *bytes, size_t size);
/* Sends what it can, and keeps the rest. */
void stream_send(struct stream *stream, const char *bytes, size_t length);
/* True once nothing is left unsent. */
bool stream_flush(struct stream *stream);
/* Tells the peer that no more will come. Nothing may be left unsent. */
void stream_shut(struct stream *stream);

/* Account for a read or a write that was made on the socket itself. They give the bytes moved. */
size_t stream_note_read(struct stream *stream, ssize_t result);
size_t stream_note_write(struct stream *stream, ssize_t result);
