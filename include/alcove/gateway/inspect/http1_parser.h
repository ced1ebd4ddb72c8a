/*
 * Reads one HTTP/1 message from hostile bytes, piece by piece: first its head, and then its body.
 * No other file knows which library does the parsing.
 */
#pragma once

#include <sys/types.h>

#include "alcove/gateway/inspect/http_head.h"

enum http1_parser_kind {
    HTTP1_PARSER_REQUEST,
    HTTP1_PARSER_RESPONSE,
    HTTP1_PARSER_LAX_RESPONSE, /* which may have control characters in values, or a length and
                                  chunks */
};

typedef void http1_parser_take_fn(void *context, const char *bytes, size_t length);

struct http1_parser *http1_parser_new(enum http1_parser_kind kind);
void http1_parser_free(struct http1_parser *parser);

/* Gives the number of bytes that it read, none of them past the head's end, or -1. */
ssize_t http1_parser_read_head(struct http1_parser *parser, const char *bytes, size_t length);
/* NULL until the head is whole. */
struct http_head *http1_parser_head(struct http1_parser *parser);

/*
 * Likewise for the body, whose decoded bytes go to `take`. Trailers are dropped. A response with
 * neither a length nor chunks never ends, and only the caller knows if a response has a body.
 */
ssize_t http1_parser_read_body(struct http1_parser *parser, const char *bytes, size_t length,
                               http1_parser_take_fn *take, void *context);
bool http1_parser_has_ended(const struct http1_parser *parser);

/* After -1: what was wrong. */
const char *http1_parser_fault(const struct http1_parser *parser);
bool http1_parser_knows_method(const char *name, size_t length);
