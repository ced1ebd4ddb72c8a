/*
 * The route table. A route declares who may call it and what it takes and gives; the dispatcher
 * enforces that, and the OpenAPI document is made from it. A table ends with {0}.
 */
#pragma once

#include "alcove/service/core/caller.h"

#define ROUTE_DEFAULT_BODY_LIMIT (1 << 20)
/* Parsed JSON can take 80 times its bytes, which a client with no key must not be able to use. */
#define ROUTE_OPEN_BODY_LIMIT (4 << 10)

struct request;

/*
 * What a route acts on. It is opened once the body has come and is valid, just before the handler.
 * A handler that must first refuse something else declares none, and calls request_open_target().
 */
enum route_target {
    ROUTE_NO_TARGET,
    ROUTE_READ_CONVERSATION, /* the {conversation}; these three as enum conversation_access says */
    ROUTE_USE_CONVERSATION,
    ROUTE_MANAGE_CONVERSATION,
    ROUTE_OWN_SANDBOX,   /* E2B's {sandbox}, if it is the caller's */
    ROUTE_TOKEN_SANDBOX, /* the one that a token is for, ready for work */
};

/*
 * What the routes of another protocol have in common. Their workspace is the one that the header
 * Alcove-Workspace names, or else the key's own, or else `default`.
 */
struct route_dialect {
    const char *key_header; /* where the key may be instead of Authorization, or NULL */
    /* The body of an error's reply. It may change the status. */
    json_t *(*problem)(const struct request *request, const struct error *err, int *status);
    /* Sets the request's caller in place of a key and `roles`, once the query is read. Or NULL. */
    int (*admit)(struct request *request, struct error *err);
};

struct route {
    const char *method; /* GET also answers HEAD */
    /*
     * Each {name} is an id. A last {name...} is any UTF-8 without NUL, and may be empty. With a
     * {workspace}, the key must be able to see it, and it must exist.
     */
    const char *pattern;
    const char *name; /* the operationId */
    const char *summary;

    unsigned roles;     /* those allowed besides ROLE_SYSTEM_ADMIN, which always is */
    bool open;          /* needs no key */
    bool by_token;      /* open, but its handler succeeds only for a secret in the path */
    bool any_workspace; /* the {workspace} need not exist */
    bool is_draft;      /* as with PATCH, the body is merged into something and requires nothing */
    bool any_body;      /* the handler checks `input` itself */
    bool any_coding;    /* `begin` sees to Content-Encoding itself */
    bool paged;         /* takes `limit` and `cursor`, and gives a list of `reply` */
    enum route_target target;

    const struct field *query;
    const struct field *body;    /* JSON; an empty body is {} */
    size_t body_limit;           /* 0 is one of the two above */
    const struct field *headers; /* those that the handler reads; only to describe them */

    int statuses[4];           /* of success; none means 200 */
    const struct field *reply; /* JSON */
    const char *const *media;  /* the types of a reply that is not JSON: FIELD_CHOICES(...) */

    /*
     * Makes the body raw bytes. It runs after authorisation and before the body is read, and either
     * refuses or calls request_receive(). `handler` runs when all of the body has arrived. A
     * `body` beside it only describes the JSON that the handler also takes.
     */
    int (*begin)(struct request *request, struct error *err);
    /* Fails, or calls one function of reply.h; if the first status is 204, it need not. */
    int (*handler)(struct request *request, struct error *err);
    /* Whether a download may go on, for a route that has no key to go by. */
    int (*confirm)(const struct request *request, struct error *err);
    const struct resource *resource;      /* for a handler that serves several kinds */
    int variant;                          /* for one that serves several actions */
    const struct connect_method *connect; /* see api/e2b/connect.h */
    const struct route_dialect *dialect;  /* NULL for Alcove's own */
};

/*
 * Finds the route in a NULL-terminated list of tables, and puts the decoded parameters of the raw
 * `path` into `params`. The first match wins. With ERROR_METHOD, `allow` has the methods there are.
 */
#define ROUTE_ALLOW_SIZE 64
const struct route *route_find(const struct route *const *tables, const char *method,
                               const char *path, json_t *params, char allow[ROUTE_ALLOW_SIZE],
                               struct error *err);

/*
 * Percent-decodes strictly, into UTF-8 without NUL. `name` is for the error. The caller frees it.
 */
char *route_decode(const char *name, const char *text, size_t length, struct error *err);
