#include "http/handler/exchange.h"

static enum conn_limit_auth auth_of(const struct exchange *exchange)
{
    const struct request *request = &exchange->request;

    if (exchange->failed && exchange->error.kind == ERROR_UNAUTHENTICATED)
        return CONN_LIMIT_NO_AUTH;
    if (request->caller.role)
        return CONN_LIMIT_KEY;
    if (!exchange->failed &&
        (exchange->is_preview || (request->route->by_token && exchange->status)))
        return CONN_LIMIT_SHARED_URL;
    return CONN_LIMIT_NO_AUTH;
}

void exchange_await_client(const struct exchange *exchange, size_t moved)
{
    conn_limit_await_client(exchange->conn_entry, auth_of(exchange), moved);
}

void exchange_release_sink(struct exchange *exchange)
{
    if (exchange->sink.release)
        exchange->sink.release(exchange->sink.context);
    exchange->sink = (struct request_sink){0};
}
