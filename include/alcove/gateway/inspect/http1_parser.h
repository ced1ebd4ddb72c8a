/*
 * Reads one HTTP/1 message from hostile bytes, piece by piece: first its head, and then its body.
 * No other file knows which library does the parsing.
 */
#pragma once

#include <sys/types.h>

#include "alcove/gateway/inspect/http_head.h"

enum parser_kind {
    PARSER_REQUEST,
    PARSER_RESPONSE,
    PARSER_LAX_RESPONSE, /* which may have control characters in values, or a length and chunks */
};

typedef void parser_take_fn(void *context, const char *bytes, size_t length);

struct parser *parser_new(enum parser_kind kind);
void parser_free(struct parser *parser);

/* Gives the number of bytes that it read, none of them past the head's end, or -1. */
ssize_t parser_read_head(struct parser *parser, const char *bytes, size_t length);
/* NULL until the head is whole. */
struct head *parser_head(struct parser *parser);

/*
 * Likewise for the body, whose decoded bytes go to `take`. Trailers are dropped. A response with
 * neither a length nor chunks never ends, and only the caller knows if a response has a body.
 */
ssize_t parser_read_body(struct parser *parser, const char *bytes, size_t length,
                         parser_take_fn *take, void *context);
bool parser_has_ended(const struct parser *parser);

/* After -1: what was wrong. */
const char *parser_fault(const struct parser *parser);
bool parser_knows_method(const char *name, size_t length);
