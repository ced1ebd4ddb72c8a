/* One request and its reply, as the files of http/ share it. Handlers don't include this. */
#pragma once

#include <microhttpd.h>

#include "alcove/base/buf.h"
#include "alcove/http/handler/reply.h"
#include "alcove/net/address.h"
#include "http/handler/conn_limit.h"

struct exchange {
    struct request request;
    struct MHD_Connection *connection;
    struct conn_limit_entry *conn_entry;
    struct throttle *throttle;
    unsigned idle_timeout_s;
    int64_t began_ms;   /* monotonic */
    char *target;       /* the path and the query, as they were sent */
    const char *method; /* NULL until the headers have come */
    bool is_preview;    /* so a failure may be the sandbox's, and is not logged */

    struct buf body;
    struct request_sink sink;

    bool failed;
    struct error error;
    uint64_t discarded; /* bytes of the body since the failure */
    char allow[ROUTE_ALLOW_SIZE];
    json_t *problem_members;

    int status; /* 0 until there is a reply */
    json_t *headers;
    json_t *doc;
    struct reply_source source;
    int64_t length; /* of what the source gives */
    /* A preview's, in place of all the daemon's own. Each name and each value ends with a NUL. */
    const struct buf *foreign_headers;
};

/* Ends a turn of the daemon's, in which `moved` bytes of a body came or went. */
void exchange_await_client(const struct exchange *exchange, size_t moved);
void exchange_release_sink(struct exchange *exchange);

/*
 * Where a request comes from: the connection's other end. If that is one of http.trusted_proxies,
 * the last address in X-Forwarded-For that is not: what stands before it is the client's own claim.
 */
struct address client_addr_of(const struct request *request);

/* The code of an error after which the connection can no longer be trusted. */
#define EXCHANGE_MALFORMED "malformed_request"
