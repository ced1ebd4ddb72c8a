#include "http/handler/exchange.h"

static enum conn_limit_proof proof_of(const struct exchange *exchange)
{
    const struct request *request = &exchange->request;

    if (exchange->failed && exchange->error.kind == ERROR_UNAUTHENTICATED)
        return CONN_LIMIT_NO_PROOF;
    if (request->caller.role)
        return CONN_LIMIT_KEY;
    if (!exchange->failed &&
        (exchange->is_preview || (request->route->by_token && exchange->status)))
        return CONN_LIMIT_SHARED_URL;
    return CONN_LIMIT_NO_PROOF;
}

void exchange_await_client(const struct exchange *exchange, size_t moved)
{
    conn_limit_wait(exchange->seat, proof_of(exchange), moved);
}

void exchange_release_sink(struct exchange *exchange)
{
    if (exchange->sink.release)
        exchange->sink.release(exchange->sink.context);
    exchange->sink = (struct request_sink){0};
}
