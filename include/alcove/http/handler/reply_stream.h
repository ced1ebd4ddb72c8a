/*
 * A reply that is a series of JSON messages, for as long as its client may read it. It is kept
 * alive while there is nothing to say. A format turns the messages into a protocol's bytes.
 */
#pragma once

#include "alcove/base/buf.h"
#include "alcove/http/handler/request.h"

#define REPLY_STREAM_POLL_MS 200
#define REPLY_STREAM_EVENTS_TYPE "text/event-stream"

struct reply_stream_message {
    const char *name; /* only server-sent events have one; NULL is `message` */
    json_t *data;
};

struct reply_stream_format {
    const char *media_type;
    /*
     * Waits are cut to REPLY_STREAM_POLL_MS, to notice a client that has left, and access is
     * confirmed once a second. Otherwise a wait lasts until a keep-alive is due, and access is
     * confirmed after each.
     */
    bool polls;
    void (*write)(struct buf *out, struct reply_stream_message message);
    /* `err` is NULL after the last message. */
    void (*end)(struct buf *out, const struct error *err);
};

/* Server-sent events. A keep-alive is a comment, and a failure is an `error` event with the
 * problem. */
extern const struct reply_stream_format reply_stream_events;

struct reply_stream_params {
    const struct reply_stream_format *format;
    void *context;
    /*
     * Gives 1 with a message, whose data is taken over, or with none if the monotonic deadline
     * comes first; 0 after the last; or -1, which ends the stream with the error.
     */
    int (*next)(void *context, int64_t deadline_ms, struct reply_stream_message *message,
                struct error *err);
    /* Runs once, whatever happens. */
    void (*release)(void *context);
    /* Whether the client may go on reading; may be NULL. */
    int (*confirm)(const struct request *request, struct error *err);
    json_t *first, *keepalive; /* messages, which are taken over; either may be NULL */
};

/* Both end a handler, and give 0. */
int reply_stream_start(struct request *request, struct reply_stream_params params);
/*
 * A stream that ends at once: with this one message, which is taken over, or else with the error.
 */
int reply_stream_once(struct request *request, const struct reply_stream_format *format,
                      json_t *message, const struct error *err);
