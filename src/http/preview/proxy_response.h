/* Reads the HTTP answer of a server in a sandbox, as hostile input, piece by piece. */
#pragma once

#include "alcove/gateway/inspect/http_head.h"

#define ANSWER_MAX_HEADERS (32U << 10)
#define ANSWER_MAX_PIECE (64U << 10)

struct answer {
    const struct head *head; /* NULL until it has come */
    bool is_complete;
    /* Decoded; after 101, whatever followed the head. Empty it before the next piece. */
    struct buf body;

    struct parser *parser;
    bool is_for_head;
    unsigned interim;
};

void answer_init(struct answer *answer, bool is_for_head);
/* An empty piece is the connection's end. Interim answers are left out. */
int answer_feed(struct answer *answer, const char *bytes, size_t length, struct error *err);
void answer_release(struct answer *answer);
