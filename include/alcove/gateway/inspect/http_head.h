/*
 * The head of one HTTP message. Of a request, what reaches the server is written anew from what was
 * checked, so that the two cannot read the same bytes differently.
 */
#pragma once

#include "alcove/base/buf.h"
#include "alcove/gateway/rules/destination.h"

#define HTTP_HEAD_MAX_SIZE (80 * 1024)

struct http_head {
    const char *method; /* NULL in a response */
    struct buf target;
    int status; /* of a response */
    unsigned major_version, minor_version;
    struct buf headers; /* each name and each value ends with a NUL */
    int64_t length;     /* of the body; -1 if it comes in chunks, or no header gives one */
    bool chunked;
    bool wants_upgrade;
};

struct http_head_header {
    const char *name;
    const char *value;
};

/* Start with a zeroed header. */
bool http_head_next(const struct http_head *head, struct http_head_header *header);
/* Gives the number of headers of that name, and the last one's value. */
size_t http_head_find(const struct http_head *head, const char *name, const char **value);
/* False for a status after which no body follows, whatever the headers say. */
bool http_head_status_has_body(const struct http_head *response);
/* Appends the head for the server, or refuses. Clears wants_upgrade if it withheld the wish. */
int http_head_forward(struct http_head *head, const struct destination *to, struct buf *out,
                      struct error *err);
int http_head_refuse_malformed(const struct destination *to, const char *fault, struct error *err);
