/* Downloads of a part of a file, as RFC 9110 has them. Several ranges get the whole. */
#pragma once

#include "alcove/http/handler/request.h"

/* Describes `Range` and `If-Range` in a route. */
extern const struct field range_headers[];

struct range {
    uint64_t start, length;
    int status; /* 200 or 206 */
};

/*
 * Chooses what to send of a file that never changes while it has this `version`, and adds the
 * reply's headers. Fails with 416 if the range has none of its bytes.
 */
int range_choose(struct request *request, const char *version, uint64_t size, struct range *range,
                 struct error *err);
