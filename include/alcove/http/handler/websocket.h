/* A WebSocket between a client and a stream of bytes, served on its request's thread. */
#pragma once

#include <sys/types.h>

#include "alcove/http/handler/request.h"

#define WEBSOCKET_MAX_MESSAGE (1U << 20) /* from the client */

/* The other side. None of these may wait for long, and a failure ends the connection. */
struct websocket_peer {
    void *context;
    int fd; /* readable when read() may have something */
    /* For a binary message. Gives the number of bytes, 0 for none now, or -1 at the end. */
    ssize_t (*read)(void *context, void *bytes, size_t size);
    /* From binary messages. Gives how many it took; the rest are offered again. */
    ssize_t (*write)(void *context, const void *bytes, size_t length, struct error *err);
    /* A text message, parsed as JSON. If this is NULL, there are none in either direction. */
    int (*on_text)(void *context, json_t *message, struct error *err);
    /* With on_text(): the last text message, once read() has ended. */
    json_t *(*last_text)(void *context);
    /* Whether the client may go on. Nothing passes more than a second after the last time. */
    int (*confirm)(void *context, struct error *err);
};

/* Whether the request asks for a WebSocket at all. */
bool websocket_is_wanted(const struct request *request);
/* Refuses a malformed handshake, and a page of another site. */
int websocket_check(const struct request *request, struct error *err);
/* After that: answers, and returns when the connection is over. It ends a handler, and gives 0. */
int websocket_serve(struct request *request, const struct websocket_peer *peer);
