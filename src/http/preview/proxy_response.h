/* Reads the HTTP response of a server in a sandbox, as hostile input, piece by piece. */
#pragma once

#include "alcove/gateway/inspect/http_head.h"

#define PROXY_RESPONSE_MAX_HEADERS (32U << 10)
#define PROXY_RESPONSE_MAX_PIECE (64U << 10)

struct proxy_response {
    const struct http_head *head; /* NULL until it has come */
    bool is_complete;
    /* Decoded; after 101, whatever followed the head. Empty it before the next piece. */
    struct buf body;

    struct http1_parser *parser;
    bool is_for_head;
    unsigned interim;
};

void proxy_response_init(struct proxy_response *response, bool is_for_head);
/* An empty piece is the connection's end. Interim responses are left out. */
int proxy_response_feed(struct proxy_response *response, const char *bytes, size_t length,
                        struct error *err);
void proxy_response_release(struct proxy_response *response);
