/*
 * The Connect protocol with JSON. A unary call is plain JSON. In a streaming one each message has a
 * byte of flags and its length before it, and errors come in the reply's last frame.
 */
#pragma once

#include "alcove/base/buf.h"
#include "alcove/http/handler/reply.h"
#include "alcove/http/handler/reply_stream.h"

#define CONNECT_MESSAGE_MAX (16U << 20)
#define CONNECT_DEADLINE "deadline_exceeded"

/* What a streaming route does with each message, valid by its `body`, and then at their end. */
struct connect_method {
    /* NULL if it takes only one, which becomes the request's body. */
    int (*each)(struct request *request, const json_t *message, struct error *err);
    int (*answer)(struct request *request, struct error *err);
};

/* The members of such a route. It has no target, since that error too belongs in a frame. */
#define CONNECT_STREAMING(message, each, answer)                                              \
    .dialect = &dialect_connect, .any_body = true, .body = (message), .begin = connect_begin, \
    .handler = connect_answer, .connect = (&(const struct connect_method){each, answer})

int connect_begin(struct request *request, struct error *err);
int connect_answer(struct request *request, struct error *err);

extern const struct reply_stream_format connect_frames;
/* A stream that ends at once, with this one message, or else with the error. Gives 0. */
int connect_reply_once(struct request *request, json_t *message, const struct error *err);

/* The call's time limit; 0 for none. */
int connect_timeout(const struct request *request, int64_t *timeout_ms, struct error *err);

/* Bytes are base64. */
json_t *connect_encode(const void *bytes, size_t length);
int connect_decode(const char *text, struct buf *bytes, struct error *err);
