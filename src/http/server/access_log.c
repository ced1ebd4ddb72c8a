#include <string.h>

#include "alcove/base/log.h"
#include "http/server/steps.h"

#define ID_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

void access_log_begin(const struct exchange *exchange)
{
    const char *given = request_header(&exchange->request, ACCESS_LOG_ID_HEADER);
    size_t length = given ? strlen(given) : 0;
    char made[ID_SIZE];

    if (length && length < LOG_REQUEST_SIZE && strspn(given, ID_CHARACTERS) == length) {
        log_set_request(given);
        return;
    }
    id_new(made);
    log_set_request(made);
}

/* The route's pattern stands for the path, which can hold a ticket or a link's token. */
static void log_exchange(const struct exchange *exchange, int64_t duration_ms)
{
    const struct route *route = exchange->request.route;
    const char *unrouted = exchange->is_preview ? "preview" : "none";
    const struct address client = client_addr_of(&exchange->request);
    char address[ADDRESS_TEXT_SIZE];
    const struct log_field fields[] = {
        {"method", .text = route ? route->method : "-"},
        {"route", .text = route ? route->pattern : unrouted},
        {"status", .number = exchange->status},
        {"duration_ms", .number = duration_ms},
        {"client", .text = address_format(&client, address)},
        {exchange->failed ? "code" : NULL, .text = exchange->error.code},
        {0},
    };

    log_event("info", "request", fields);
}

void access_log_end(const struct exchange *exchange)
{
    struct service *service = exchange->request.service;
    int64_t duration_ms = clock_mono_ms() - exchange->began_ms;
    unsigned digit = (unsigned)exchange->status / 100;

    /* A preview's server can make up any status. */
    service->metrics.replies[digit < METRICS_STATUS_CLASSES ? digit : 0]++;
    metrics_time(&service->metrics.request_times, duration_ms);
    if (doc_bool(service->options, "log.requests"))
        log_exchange(exchange, duration_ms);
    log_set_request("");
}
