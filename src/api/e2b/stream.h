/* A reply that is a series of JSON messages, for as long as its client stays and is allowed to. */
#pragma once

#include "alcove/http/handler/reply.h"

/* How often a wait looks for a client that has left. */
#define STREAM_TICK_MS 200

enum stream_form {
    STREAM_CONNECT, /* Connect's frames, and a last one that has any error */
    STREAM_LINES    /* an error is a line of the type `error` */
};

struct stream_source {
    void *context;
    /* Gives 1 with a message, or with NULL at the monotonic deadline; 0 after the last. */
    int (*next)(void *context, int64_t deadline_ms, json_t **message, struct error *err);
    void (*release)(void *context);
};

/* `first` and `keepalive` are messages, which it takes over. The first may be NULL. Gives 0. */
int stream_reply(struct request *request, enum stream_form form, json_t *first, json_t *keepalive,
                 struct stream_source source);
/* A Connect stream that ends at once, with this error, or else with this one message. Gives 0. */
int stream_reply_once(struct request *request, json_t *message, const struct error *err);
