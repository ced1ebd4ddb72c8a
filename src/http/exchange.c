#include "alcove/http/exchange.h"

static bool is_proved(const struct exchange *exchange)
{
    const struct request *request = &exchange->request;

    if (exchange->failed)
        return request->caller.role && exchange->error.kind != ERROR_UNAUTHENTICATED;
    return request->caller.role || exchange->is_preview ||
           (request->route->by_token && exchange->status);
}

void exchange_await_client(const struct exchange *exchange, size_t moved)
{
    /* The time that our own side took is not the client's silence. Leaving 0 restarts the count. */
    MHD_set_connection_option(exchange->connection, MHD_CONNECTION_OPTION_TIMEOUT, 0U);
    MHD_set_connection_option(exchange->connection, MHD_CONNECTION_OPTION_TIMEOUT,
                              exchange->idle_timeout_s);
    seat_wait(exchange->seat, is_proved(exchange), moved);
}

void exchange_release_sink(struct exchange *exchange)
{
    if (exchange->sink.release)
        exchange->sink.release(exchange->sink.context);
    exchange->sink = (struct request_sink){0};
}
