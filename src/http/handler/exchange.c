#include "http/handler/exchange.h"

static enum seat_proof proof_of(const struct exchange *exchange)
{
    const struct request *request = &exchange->request;

    if (exchange->failed && exchange->error.kind == ERROR_UNAUTHENTICATED)
        return SEAT_NO_PROOF;
    if (request->caller.role)
        return SEAT_KEY;
    if (!exchange->failed &&
        (exchange->is_preview || (request->route->by_token && exchange->status)))
        return SEAT_SHARED_URL;
    return SEAT_NO_PROOF;
}

void exchange_await_client(const struct exchange *exchange, size_t moved)
{
    seat_wait(exchange->seat, proof_of(exchange), moved);
}

void exchange_release_sink(struct exchange *exchange)
{
    if (exchange->sink.release)
        exchange->sink.release(exchange->sink.context);
    exchange->sink = (struct request_sink){0};
}
