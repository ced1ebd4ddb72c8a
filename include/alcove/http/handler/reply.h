/*
 * A handler's answer. Each of these takes over the JSON, descriptor or source that it is given,
 * and the int ones give 0, so that `return reply_json(request, 200, doc);` ends a handler.
 */
#pragma once

#include <sys/types.h>

#include "alcove/http/handler/request.h"

/* These two give -1 for NULL, so the result of a call that has filled `err` can be passed on. */
int reply_json(struct request *request, int status, json_t *doc);
/* The rows of a `paged` route; see schema/page.h. */
int reply_page(struct request *request, json_t *rows);
/* With no body. */
int reply_status(struct request *request, int status);
/* 204. */
int reply_empty(struct request *request);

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

int reply_stream(struct request *request, struct reply_download download,
                 struct reply_source source);
/* Reads from the descriptor's position. If it ends before `length`, the connection is broken. */
int reply_fd(struct request *request, struct reply_download download, int fd);

/* A file of the binary's own, which a browser may show. Never for what a sandbox has made. */
int reply_embedded(struct request *request, const char *media_type, const char *bytes, size_t size);

/* Text of the daemon's own making. */
int reply_text(struct request *request, const char *media_type, char *text);

/* Server-sent events. */
struct reply_events {
    void *context;
    /*
     * May block. Gives 1 with the event's name and its data (which is taken over), 0 at the end, or
     * -1, which ends the stream with an `error` event that holds the problem. Giving 1 with no data
     * sends a comment: do that every 15 s or so, to keep proxies waiting and to notice a client
     * that has left.
     */
    int (*next)(void *context, const char **name, json_t **data, struct error *err);
    void (*release)(void *context);
};

int reply_events(struct request *request, struct reply_events events);

/* An RFC 9457 problem, and its description. */
json_t *reply_problem(const struct error *err);
extern const struct field reply_problem_fields[];
