/*
 * A handler's answer. Each of these takes over the JSON, descriptor or source that it is given,
 * and the int ones give 0, so that `return reply_json(request, 200, doc);` ends a handler.
 */
#pragma once

#include <sys/types.h>

#include "alcove/http/handler/request.h"

/* These three give -1 for NULL, so the result of a call that has filled `err` can be passed on. */
int reply_json(struct request *request, int status, json_t *doc);
/* The rows of a `paged` route; see schema/page.h. */
int reply_page(struct request *request, json_t *rows);
/* A whole list, in the shape of a last page. */
int reply_list(struct request *request, json_t *items);
/* With no body. */
int reply_status(struct request *request, int status);

/* Adds a header to a successful reply. */
void reply_header(struct request *request, const char *name, const char *value);
/* Adds a member to the problem, should the handler then fail. */
void reply_problem_member(struct request *request, const char *name, json_t *value);

#define REPLY_UNKNOWN_LENGTH (-1)

/* These are sent as downloads that cannot run as a page of the API's origin. */
struct reply_download {
    const char *media_type; /* NULL is application/octet-stream */
    const char *name;       /* in any script, or NULL */
    int64_t length;
};

struct reply_source {
    void *context;
    /* May block. Gives the number of bytes, 0 at the end, or -1, which breaks the connection. */
    ssize_t (*read)(void *context, void *bytes, size_t size, struct error *err);
    /* Runs once, whatever happens. May be NULL. */
    void (*release)(void *context);
};

int reply_download(struct request *request, struct reply_download download,
                   struct reply_source source);
/*
 * A browser may show these two, so what a sandbox has made needs reply_disposition() as well.
 * `owned` is freed once the bytes are sent, and may be NULL.
 */
int reply_source(struct request *request, const char *media_type, int64_t length,
                 struct reply_source source);
int reply_bytes(struct request *request, const char *media_type, const char *bytes, size_t size,
                void *owned);
/* Has a browser save the reply. The name may be NULL. */
void reply_disposition(struct request *request, const char *name);

/* An RFC 9457 problem, and its description. */
json_t *reply_problem(const struct error *err);
extern const struct field reply_problem_fields[];
