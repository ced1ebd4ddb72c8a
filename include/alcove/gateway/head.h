/*
 * The head of one HTTP request. What reaches the server is written anew from what was checked, so
 * that the two cannot read the same bytes differently.
 */
#pragma once

#include "alcove/base/buf.h"
#include "alcove/gateway/destination.h"

#define HEAD_MAX_SIZE (80 * 1024)

struct head {
    const char *method;
    unsigned minor_version;
    struct buf target;
    struct buf headers; /* each name and each value ends with a NUL */
    bool has_body;
    bool chunked;
    bool wants_upgrade;
};

#define HEAD_INIT \
    ((struct head){.target = BUF_INIT(HEAD_MAX_SIZE), .headers = BUF_INIT(HEAD_MAX_SIZE)})

struct head_header {
    const char *name;
    const char *value;
};

/* Start with a zeroed header. */
bool head_next(const struct head *head, struct head_header *header);
/* Appends the head for the server, or refuses. Clears wants_upgrade if it withheld the wish. */
int head_forward(struct head *head, const struct destination *to, struct buf *out,
                 struct error *err);
int head_refuse_malformed(const struct destination *to, const char *fault, struct error *err);
void head_release(struct head *head);
