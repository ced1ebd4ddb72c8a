#include "alcove/http/server.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>

#include "alcove/base/clock.h"
#include "alcove/base/log.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/http/record.h"
#include "alcove/service/listen.h"

#define STACK_BYTES ((size_t)1 << 20)
/* Holds a request's line and headers, and then each piece of its body. */
#define CONNECTION_BYTES ((size_t)64 << 10)
#define STREAM_BLOCK_BYTES ((size_t)64 << 10)

/*
 * Many clients read no reply until they have sent their whole body, and libmicrohttpd can't answer
 * in the middle of one. So this much of a refused body is read and dropped; past it, the connection
 * is closed.
 */
#define DISCARD_LIMIT ((int64_t)128 << 20)
#define DISCARD_LIMIT_WITHOUT_KEY ((int64_t)1 << 20)

struct server {
    struct MHD_Daemon *daemon;
    struct service *service;
    const struct route *const *tables;
    unsigned idle_timeout_s;
    atomic_uint requests;
};

static int describe(int listener, char bound[SERVER_ADDRESS_SIZE], struct error *err)
{
    struct sockaddr_storage address = {0};
    socklen_t size = sizeof(address);
    char host[INET6_ADDRSTRLEN], port[8];

    if (getsockname(listener, (struct sockaddr *)&address, &size) < 0 ||
        getnameinfo((struct sockaddr *)&address, size, host, sizeof(host), port, sizeof(port),
                    NI_NUMERICHOST | NI_NUMERICSERV) != 0)
        return error_errno(err, "read the listening address");
    snprintf(bound, SERVER_ADDRESS_SIZE, address.ss_family == AF_INET6 ? "[%s]:%s" : "%s:%s", host,
             port);
    return 0;
}

int server_listen(const char *address, char bound[SERVER_ADDRESS_SIZE], struct error *err)
{
    AUTO(freeaddrinfo) struct addrinfo *found = listen_parse(address);
    AUTO_FD int fd = -1;
    const int on = 1;

    if (!found)
        return error_field(err, "listen", "cannot listen on \"%s\": give " LISTEN_FORM, address);
    fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    /* Connections inherit TCP_NODELAY. */
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) < 0 ||
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) < 0 ||
        bind(fd, found->ai_addr, found->ai_addrlen) < 0 || listen(fd, SOMAXCONN) < 0)
        return error_errno(err, "listen on %s", address);
    return describe(fd, bound, err) < 0 ? -1 : TAKE_FD(fd);
}

/* The time that our own side took is not the client's silence. Leaving 0 restarts the count. */
static void restart_idle_clock(const struct exchange *exchange)
{
    MHD_set_connection_option(exchange->connection, MHD_CONNECTION_OPTION_TIMEOUT, 0U);
    MHD_set_connection_option(exchange->connection, MHD_CONNECTION_OPTION_TIMEOUT,
                              exchange->idle_timeout_s);
}

static void log_failure(const struct exchange *exchange, const struct error *err)
{
    const struct route *route = exchange->request.route;

    if (exchange->is_preview && err->kind != ERROR_INTERNAL)
        return;
    if (route && err->kind >= ERROR_INTERNAL)
        log_error("%s %s: %s", route->method, route->pattern, err->detail);
}

static ssize_t read_source(void *context, uint64_t position, char *bytes, size_t size)
{
    struct exchange *exchange = context;
    bool sized = exchange->length != REPLY_UNKNOWN_LENGTH;
    struct error err = {0};
    ssize_t got;

    if (sized && size > (uint64_t)exchange->length - position)
        size = (uint64_t)exchange->length - position;
    got = exchange->source.read(exchange->source.context, bytes, size, &err);
    restart_idle_clock(exchange);
    if (got > 0)
        return got;
    if (got < 0)
        log_failure(exchange, &err);
    return got < 0 || sized ? MHD_CONTENT_READER_END_WITH_ERROR : MHD_CONTENT_READER_END_OF_STREAM;
}

static struct MHD_Response *respond_with_json(const json_t *doc, const char *media_type)
{
    char *text = doc_print(doc);
    size_t length = text ? strlen(text) : 0;
    struct MHD_Response *response = NULL;

    if (text) {
        text[length] = '\n'; /* in place of the NUL, for a terminal's sake */
        response = MHD_create_response_from_buffer(length + 1, text, MHD_RESPMEM_MUST_FREE);
    }
    if (response)
        MHD_add_response_header(response, "Content-Type", media_type);
    return response;
}

static struct MHD_Response *respond_with_problem(struct exchange *exchange)
{
    const struct route *route = exchange->request.route;
    const struct route_dialect *dialect = route ? route->dialect : NULL;
    struct error *err = &exchange->error;
    AUTO_JSON json_t *problem = NULL;
    struct MHD_Response *response;

    error_sanitize(err);
    log_failure(exchange, err);
    exchange->status = (int)err->kind;
    problem =
        dialect ? dialect->problem(&exchange->request, err, &exchange->status) : reply_problem(err);
    json_object_update_missing(problem, exchange->problem_members);
    response =
        respond_with_json(problem, dialect ? "application/json" : "application/problem+json");
    if (!response)
        return NULL;
    if (err->kind == ERROR_UNAUTHENTICATED)
        MHD_add_response_header(response, "WWW-Authenticate", "Bearer");
    if (err->kind == ERROR_METHOD)
        MHD_add_response_header(response, "Allow", exchange->allow);
    if (err->kind == ERROR_BUSY || err->kind == ERROR_UNAVAILABLE)
        MHD_add_response_header(response, "Retry-After", "1");
    return response;
}

static struct MHD_Response *respond_with_reply(struct exchange *exchange)
{
    struct MHD_Response *response;
    const char *name;
    json_t *value;

    if (exchange->doc)
        response = respond_with_json(exchange->doc, "application/json");
    else if (exchange->source.read)
        response = MHD_create_response_from_callback(
            exchange->length < 0 ? MHD_SIZE_UNKNOWN : (uint64_t)exchange->length,
            STREAM_BLOCK_BYTES, read_source, exchange, NULL);
    else
        response = MHD_create_response_from_buffer(0, NULL, MHD_RESPMEM_PERSISTENT);
    if (!response)
        return NULL;
    json_object_foreach (exchange->headers, name, value)
        MHD_add_response_header(response, name, json_string_value(value));
    return response;
}

static void add_foreign_headers(struct MHD_Response *response, const struct buf *headers)
{
    const char *name = buf_text(headers), *end = name + headers->length;

    for (const char *value; name < end; name = strchr(value, '\0') + 1) {
        value = strchr(name, '\0') + 1;
        MHD_add_response_header(response, name, value);
    }
}

static void release_sink(struct exchange *exchange)
{
    if (exchange->sink.release)
        exchange->sink.release(exchange->sink.context);
    exchange->sink = (struct request_sink){0};
}

static void add_default_header(struct MHD_Response *response, const char *name, const char *value)
{
    if (!MHD_get_response_header(response, name))
        MHD_add_response_header(response, name, value);
}

static void add_own_headers(struct MHD_Response *response)
{
    MHD_add_response_header(response, RECORD_ID_HEADER, log_request());
    add_default_header(response, "Cache-Control", "no-store");
    MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
    add_default_header(response, "Content-Security-Policy", "sandbox; default-src 'none'");
}

static enum MHD_Result respond(struct exchange *exchange)
{
    struct MHD_Response *response;
    enum MHD_Result queued;

    release_sink(exchange);
    if (exchange->status == MHD_HTTP_SWITCHING_PROTOCOLS) /* see handover.h */
        return MHD_NO;
    response = exchange->failed ? respond_with_problem(exchange) : respond_with_reply(exchange);
    if (!response)
        return MHD_NO;
    if (exchange->foreign_headers)
        add_foreign_headers(response, exchange->foreign_headers);
    else
        add_own_headers(response);
    restart_idle_clock(exchange);
    queued = MHD_queue_response(exchange->connection, (unsigned)exchange->status, response);
    MHD_destroy_response(response);
    return queued;
}

static int64_t discard_limit(const struct exchange *exchange)
{
    return exchange->request.caller.role ? DISCARD_LIMIT : DISCARD_LIMIT_WITHOUT_KEY;
}

/* A reply before the body makes libmicrohttpd close the connection after it. */
static bool must_refuse_at_once(const struct exchange *exchange)
{
    return text_equal(exchange->error.code, DISPATCH_MALFORMED) ||
           request_header(&exchange->request, "Expect") ||
           request_length(&exchange->request) > discard_limit(exchange);
}

/* Called with the request's first line, before libmicrohttpd takes the query apart. */
static void *open_exchange(void *context, const char *target, struct MHD_Connection *connection)
{
    struct server *server = context;
    struct exchange *exchange = NEW(struct exchange);

    server->requests++;
    exchange->target = mem_strdup(target ? target : "");
    exchange->request.service = server->service;
    exchange->request.exchange = exchange;
    exchange->connection = connection;
    exchange->began_ms = clock_mono_ms();
    exchange->idle_timeout_s = server->idle_timeout_s;
    return exchange;
}

static enum MHD_Result receive(struct exchange *exchange, const char *bytes, size_t length)
{
    if (exchange->failed)
        exchange->discarded += length;
    else
        exchange->failed = dispatch_receive(exchange, bytes, length, &exchange->error) < 0;
    if (exchange->failed)
        release_sink(exchange);
    restart_idle_clock(exchange);
    return exchange->discarded > (uint64_t)discard_limit(exchange) ? MHD_NO : MHD_YES;
}

/* Called once with the headers, once for each piece of the body, and once more at its end. */
static enum MHD_Result handle(void *context, struct MHD_Connection *connection, const char *path,
                              const char *method, const char *version, const char *bytes,
                              size_t *length, void **state)
{
    const struct server *server = context;
    struct exchange *exchange = *state;
    size_t given = *length;

    (void)connection, (void)version;
    if (!exchange->method) {
        exchange->method = method;
        record_begin(exchange);
        exchange->failed =
            dispatch_begin(exchange, server->tables, method, path, &exchange->error) < 0;
        restart_idle_clock(exchange);
        return exchange->failed && must_refuse_at_once(exchange) ? respond(exchange) : MHD_YES;
    }
    *length = 0;
    if (given > 0)
        return receive(exchange, bytes, given);
    if (!exchange->failed)
        exchange->failed = dispatch_finish(exchange, &exchange->error) < 0;
    return respond(exchange);
}

static void close_exchange(void *context, struct MHD_Connection *connection, void **state,
                           enum MHD_RequestTerminationCode why)
{
    struct exchange *exchange = TAKE(*state);
    struct server *server = context;

    (void)connection, (void)why;
    if (!exchange)
        return;
    server->requests--;
    release_sink(exchange);
    if (exchange->source.release)
        exchange->source.release(exchange->source.context);
    record_end(exchange);
    buf_release(&exchange->body);
    json_decref(exchange->request.params);
    json_decref(exchange->request.query);
    json_decref(exchange->request.body);
    json_decref(exchange->request.input);
    json_decref(exchange->problem_members);
    json_decref(exchange->headers);
    json_decref(exchange->doc);
    free(exchange->target);
    free(exchange);
}

/* libmicrohttpd's own decoding would turn %2F into a separator and end the path at %00. */
static size_t keep_escapes(void *context, struct MHD_Connection *connection, char *text)
{
    (void)context, (void)connection;
    return strlen(text);
}

struct server *server_start(struct service *service, const struct route *const *tables,
                            int listener, struct error *err)
{
    AUTO_FREE struct server *server = NEW(struct server);

    server->service = service;
    server->tables = tables;
    server->idle_timeout_s = (unsigned)doc_int(service->options, "http.idle_timeout_s");
    /* clang-format off */
    server->daemon = MHD_start_daemon(
        MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC,
        0, NULL, NULL, handle, server,
        MHD_OPTION_LISTEN_SOCKET, listener,
        MHD_OPTION_URI_LOG_CALLBACK, open_exchange, server,
        MHD_OPTION_NOTIFY_COMPLETED, close_exchange, server,
        MHD_OPTION_UNESCAPE_CALLBACK, keep_escapes, NULL,
        MHD_OPTION_THREAD_STACK_SIZE, STACK_BYTES,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_BYTES,
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)doc_int(service->options, "http.max_connections"),
        MHD_OPTION_CONNECTION_TIMEOUT, server->idle_timeout_s,
        MHD_OPTION_SIGPIPE_HANDLED_BY_APP, 1,
        MHD_OPTION_END);
    /* clang-format on */
    if (!server->daemon) {
        error_fill_errno(err, "start the HTTP server");
        return NULL;
    }
    return TAKE(server);
}

unsigned server_count_requests(const struct server *server)
{
    return server->requests;
}

void server_stop(struct server *server)
{
    if (server)
        MHD_stop_daemon(server->daemon);
    free(server);
}
