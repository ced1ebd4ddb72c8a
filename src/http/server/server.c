#include "alcove/http/server/server.h"

#include <netinet/in.h>
#include <string.h>

#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/http/server/throttle.h"
#include "http/server/steps.h"

#define STACK_BYTES ((size_t)1 << 20)
/* Holds a request's line and headers, and then each piece of its body. */
#define CONNECTION_BYTES ((size_t)64 << 10)
/* Connections that were dropped, and whose threads have not ended yet. */
#define MOST_CLOSING 256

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
    struct conn_limit *conn_limit;
    struct throttle *throttle;
};

static int64_t discard_limit(const struct exchange *exchange)
{
    return exchange->request.caller.role ? DISCARD_LIMIT : DISCARD_LIMIT_WITHOUT_KEY;
}

/* A reply before the body makes libmicrohttpd close the connection after it. */
static bool must_refuse_at_once(const struct exchange *exchange)
{
    return text_equal(exchange->error.code, EXCHANGE_MALFORMED) ||
           request_header(&exchange->request, "Expect") ||
           request_length(&exchange->request) > discard_limit(exchange);
}

static enum MHD_Result admit(void *context, const struct sockaddr *address, socklen_t size)
{
    const struct server *server = context;

    (void)address, (void)size;
    return conn_limit_make_room(server->conn_limit) ? MHD_YES : MHD_NO;
}

/* Called before a connection's thread starts, and after its end but before the socket is closed. */
static void note_connection(void *context, struct MHD_Connection *connection, void **conn_entry,
                            enum MHD_ConnectionNotificationCode what)
{
    const struct server *server = context;

    if (what == MHD_CONNECTION_NOTIFY_STARTED)
        *conn_entry = conn_limit_add(
            server->conn_limit,
            MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd);
    else if (*conn_entry)
        conn_limit_remove(TAKE(*conn_entry));
}

/* Called with the request's first line, before libmicrohttpd takes the query apart. */
static void *open_exchange(void *context, const char *target, struct MHD_Connection *connection)
{
    struct server *server = context;
    struct exchange *exchange = NEW(struct exchange);

    server->requests++;
    exchange->target = mem_strdup(target ? target : "");
    exchange->request =
        (struct request){server->service, server->service->db, .exchange = exchange};
    exchange->connection = connection;
    exchange->conn_entry =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    exchange->throttle = server->throttle;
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
        exchange_release_sink(exchange);
    exchange_await_client(exchange, length);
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
    if (!conn_limit_begin_work(exchange->conn_entry))
        return MHD_NO;
    if (!exchange->method) {
        exchange->method = method;
        access_log_begin(exchange);
        exchange->failed =
            dispatch_begin(exchange, server->tables, method, path, &exchange->error) < 0;
        if (exchange->failed && must_refuse_at_once(exchange))
            return mhd_response_queue(exchange);
        exchange_await_client(exchange, 0);
        return MHD_YES;
    }
    *length = 0;
    if (given > 0)
        return receive(exchange, bytes, given);
    if (!exchange->failed)
        exchange->failed = dispatch_finish(exchange, &exchange->error) < 0;
    return mhd_response_queue(exchange);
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
    exchange_release_sink(exchange);
    if (exchange->source.release)
        exchange->source.release(exchange->source.context);
    conn_limit_end_request(exchange->conn_entry);
    access_log_end(exchange);
    buf_release(&exchange->body);
    request_release(&exchange->request);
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
                            int listener, struct tls_identity *identity, struct error *err)
{
    const unsigned most = (unsigned)doc_int(service->options, "http.max_connections");
    struct MHD_OptionItem tls_options[] = {
        {MHD_OPTION_HTTPS_PRIORITIES, 0, TLS_PRIORITIES},
        {MHD_OPTION_HTTPS_CERT_CALLBACK2, 0, tls_give_certificate},
        {MHD_OPTION_END, 0, NULL},
    };
    AUTO(server_stop) struct server *server = NEW(struct server);

    server->throttle = throttle_new();
    server->service = service;
    server->tables = tables;
    server->idle_timeout_s = (unsigned)doc_int(service->options, "http.idle_timeout_s");
    server->conn_limit = conn_limit_new(most, server->idle_timeout_s, &service->metrics, err);
    if (!server->conn_limit)
        return NULL;
    if (identity)
        server_present(server, identity);
    /* clang-format off */
    server->daemon = MHD_start_daemon(
        MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC |
            (identity ? MHD_USE_TLS : 0),
        0, admit, server, handle, server,
        MHD_OPTION_ARRAY, identity ? tls_options : tls_options + COUNT_OF(tls_options) - 1,
        MHD_OPTION_NOTIFY_CONNECTION, note_connection, server,
        MHD_OPTION_LISTEN_SOCKET, listener,
        MHD_OPTION_URI_LOG_CALLBACK, open_exchange, server,
        MHD_OPTION_NOTIFY_COMPLETED, close_exchange, server,
        MHD_OPTION_UNESCAPE_CALLBACK, keep_escapes, NULL,
        MHD_OPTION_STRICT_FOR_CLIENT, (int)head_check_library_is_strict(),
        MHD_OPTION_THREAD_STACK_SIZE, STACK_BYTES,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_BYTES,
        MHD_OPTION_CONNECTION_LIMIT, most + MOST_CLOSING,
        MHD_OPTION_SIGPIPE_HANDLED_BY_APP, 1,
        MHD_OPTION_END);
    /* clang-format on */
    if (!server->daemon)
        return error_null(error_errno(err, "start the HTTP server"));
    return TAKE(server);
}

void server_present(struct server *server, struct tls_identity *identity)
{
    tls_present(identity);
    server->service->metrics.certificate_expiry_s = tls_expiry_ms(identity) / 1000;
}

unsigned server_count_requests(const struct server *server)
{
    return server->requests;
}

void server_stop(struct server *server)
{
    if (!server)
        return;
    if (server->daemon)
        MHD_stop_daemon(server->daemon);
    conn_limit_free(server->conn_limit);
    free(server->throttle);
    tls_present(NULL);
    free(server);
}
