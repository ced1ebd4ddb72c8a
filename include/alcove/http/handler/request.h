/*
 * A request as its handler sees it: authorised and validated. It lives until the reply has ended.
 */
#pragma once

#include "alcove/http/handler/route.h"
#include "alcove/schema/page.h"
#include "alcove/service/core/service.h"

struct request {
    struct service *service;
    struct db *db; /* the service's */
    const struct route *route;
    struct caller caller;
    json_t *params; /* of the path */
    json_t *query;  /* with defaults */
    json_t *body;   /* with defaults */
    json_t *input;  /* the body as it was sent, for field_apply() and to see what was omitted */
    struct page page;
    struct conversation *conversation; /* the route's target, if it is one */
    struct e2b_sandbox *sandbox;       /* likewise */
    struct exchange *exchange;         /* the server's side of it */
};

/* Sets `conversation` or `sandbox`, in place of any earlier one. */
int request_open_target(struct request *request, enum route_target target, struct error *err);
/* Opens the route's target, and runs its handler. */
int request_handle(struct request *request, struct error *err);
void request_release(struct request *request);

const char *request_param(const struct request *request, const char *name);
/* NULL if it was not sent. */
const char *request_header(const struct request *request, const char *name);
/* The same without the spaces after it. The caller frees it. */
char *request_copy_header(const struct request *request, const char *name);
/* Those whose names begin so, by the rest of their names in lower case. */
json_t *request_headers_after(const struct request *request, const char *prefix);
/* A percent-encoded id. If the header was not sent, `id` is left as it is. */
int request_id_header(const struct request *request, const char *name, char id[FIELD_ID_SIZE],
                      struct error *err);
/* Whether the Accept header names exactly this type. */
bool request_accepts(const struct request *request, const char *media_type);
/* The body's declared length; -1 if it comes in chunks. */
int64_t request_length(const struct request *request);

/* For after a wait: fails if the key has ended, or its user was removed, since the headers came. */
int request_confirm_key(const struct request *request, struct error *err);
/* Likewise: fails unless the caller may still read this conversation. */
int request_confirm_reader(const struct request *request, const char *conversation,
                           struct error *err);
/* Before `size` more bytes of a download: once in each MB, fails if its reader has lost access. */
int request_confirm_download(const struct request *request, uint64_t position, size_t size,
                             struct error *err);

/* Whether the client has closed its connection, or the server is stopping. */
bool request_abandoned(const struct request *request);
/* The connection, only to poll() it for POLLRDHUP, which means the same. */
int request_socket(const struct request *request);

/* Where a raw body goes. */
struct request_sink {
    void *context;
    /* After a failure the rest of the body is discarded, and the error is the reply. */
    int (*write)(void *context, const void *bytes, size_t length, struct error *err);
    /* Runs once, whatever happens: after the handler, after a failure, or when the client leaves.
     */
    void (*release)(void *context);
};

/* For a route's `begin`. */
void request_receive(struct request *request, struct request_sink sink);
/* For its `handler`: the sink's context. */
void *request_received(const struct request *request);
