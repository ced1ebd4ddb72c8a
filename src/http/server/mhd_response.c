#include <poll.h>
#include <string.h>

#include "alcove/base/log.h"
#include "alcove/http/server/throttle.h"
#include "http/preview/error_page.h"
#include "http/server/steps.h"

#define STREAM_BLOCK_BYTES ((size_t)64 << 10)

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
    if (!conn_limit_begin_work(exchange->conn_entry) ||
        (sized && request_confirm_download(&exchange->request, position, size, &err) < 0))
        return MHD_CONTENT_READER_END_WITH_ERROR;
    got = exchange->source.read(exchange->source.context, bytes, size, &err);
    exchange_await_client(exchange, got > 0 ? (size_t)got : 0);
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
    if (error_page_is_wanted(&exchange->request))
        response = error_page_respond(err);
    else
        response =
            respond_with_json(problem, dialect ? "application/json" : "application/problem+json");
    if (!response)
        return NULL;
    if (err->kind == ERROR_UNAUTHENTICATED)
        MHD_add_response_header(response, "WWW-Authenticate", "Bearer");
    if (err->kind == ERROR_METHOD)
        MHD_add_response_header(response, "Allow", exchange->allow);
    if (err->kind == ERROR_RANGE && doc_text(exchange->headers, "Content-Range"))
        MHD_add_response_header(response, "Content-Range",
                                doc_text(exchange->headers, "Content-Range"));
    if (err->kind == ERROR_BUSY || err->kind == ERROR_UNAVAILABLE)
        MHD_add_response_header(response, "Retry-After", "1");
    return response;
}

static struct MHD_Response *respond_with_reply(struct exchange *exchange)
{
    struct MHD_Response *response;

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
    DOC_EACH_MEMBER (name, value, exchange->headers)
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

static void add_default_header(struct MHD_Response *response, const char *name, const char *value)
{
    if (!MHD_get_response_header(response, name))
        MHD_add_response_header(response, name, value);
}

static void add_own_headers(struct MHD_Response *response)
{
    MHD_add_response_header(response, ACCESS_LOG_ID_HEADER, log_request());
    add_default_header(response, "Cache-Control", "no-store");
    MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
    add_default_header(response, "Content-Security-Policy", "sandbox; default-src 'none'");
}

/* The wait ends early if the connection is dropped, the server stops or the client leaves. */
static void delay_refusal(struct exchange *exchange)
{
    int64_t delay_ms = throttle_count_failure(&exchange->request, &exchange->error);

    if (delay_ms == 0)
        return;
    exchange_await_client(exchange, 0);
    poll(&(struct pollfd){request_socket(&exchange->request), POLLRDHUP, 0}, 1, (int)delay_ms);
}

enum MHD_Result mhd_response_queue(struct exchange *exchange)
{
    struct MHD_Response *response;
    enum MHD_Result queued;

    exchange_release_sink(exchange);
    if (exchange->status == MHD_HTTP_SWITCHING_PROTOCOLS) /* see upgrade.h */
        return MHD_NO;
    if (exchange->failed)
        delay_refusal(exchange);
    response = exchange->failed ? respond_with_problem(exchange) : respond_with_reply(exchange);
    if (!response)
        return MHD_NO;
    if (exchange->foreign_headers)
        add_foreign_headers(response, exchange->foreign_headers);
    else
        add_own_headers(response);
    exchange_await_client(exchange, 0);
    queued = MHD_queue_response(exchange->connection, (unsigned)exchange->status, response);
    MHD_destroy_response(response);
    return queued;
}
