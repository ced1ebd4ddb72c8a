#include <string.h>
#include <strings.h>

#include "alcove/base/text.h"
#include "alcove/egress/egress_http.h"
#include "http/server/steps.h"

/* With two of these, a proxy and the daemon might each believe another. */
static const char *const single_headers[] = {
    "Authorization",       "Content-Length", "Transfer-Encoding", "Alcove-User",
    "Alcove-Channel",      "Alcove-Turn",    "Idempotency-Key",   "Alcove-Workspace",
    "Alcove-Conversation", "Host",
};

struct head_stats {
    size_t size; /* of the head, were it written plainly from what the library gives */
    unsigned seen;
    const char *repeated;
    bool has_bad_header, has_longer_name;
};

bool head_check_library_is_strict(void)
{
    return strverscmp(MHD_get_version(), "1.0") >= 0;
}

static enum MHD_Result count_header(void *context, enum MHD_ValueKind kind, const char *name,
                                    const char *value)
{
    struct head_stats *stats = context;

    (void)kind;
    value = value ? value : "";
    stats->size += strlen(name) + strlen(": ") + strlen(value) + strlen("\r\n");
    stats->has_bad_header |= !egress_http_is_token(name, strlen(name)) || strchr(value, '\r');
    for (unsigned i = 0; i < COUNT_OF(single_headers); i++) {
        size_t length = strlen(single_headers[i]);

        if (strncasecmp(name, single_headers[i], length) != 0)
            continue;
        if (name[length]) {
            stats->has_longer_name |= text_starts(single_headers[i], "Alcove-");
            continue;
        }
        if (stats->seen & 1U << i)
            stats->repeated = single_headers[i];
        stats->seen |= 1U << i;
    }
    return MHD_YES;
}

/*
 * The head's size is the only sign of dropped bytes that the older library gives. Further headers
 * that leave blanks or returns out can offset it. That only shortens what their sender could have
 * left out anyway, unless a header that narrows its rights is lost: so no name may extend one of
 * those.
 */
static bool has_lost_bytes(const struct exchange *exchange, const struct head_stats *stats)
{
    const union MHD_ConnectionInfo *head =
        MHD_get_connection_info(exchange->connection, MHD_CONNECTION_INFO_REQUEST_HEADER_SIZE);

    return !head_check_library_is_strict() &&
           (!head || head->header_size > stats->size || stats->has_longer_name);
}

int head_check(const struct exchange *exchange, struct error *err)
{
    const struct request *request = &exchange->request;
    const char *transfer = request_header(request, "Transfer-Encoding");
    struct head_stats stats = {.size = strlen(exchange->method) + strlen(" ") +
                                       strlen(exchange->target) + strlen(" HTTP/1.1\r\n\r\n")};

    MHD_get_connection_values(exchange->connection, MHD_HEADER_KIND, count_header, &stats);
    if (has_lost_bytes(exchange, &stats))
        return error_set(err, ERROR_INVALID, EXCHANGE_MALFORMED,
                         "the request's line or headers have a NUL, a header on several lines, "
                         "more than one blank before a value, or a misspelt Alcove- header");
    if (stats.has_bad_header)
        return error_set(err, ERROR_INVALID, EXCHANGE_MALFORMED,
                         "a header's name has a blank or another character that HTTP forbids, or "
                         "its value has a carriage return");
    if (stats.repeated)
        return error_set(err, ERROR_INVALID, EXCHANGE_MALFORMED, "send the header %s only once",
                         stats.repeated);
    if (transfer && (request_header(request, "Content-Length") || strcasecmp(transfer, "chunked")))
        return error_set(err, ERROR_INVALID, EXCHANGE_MALFORMED,
                         "send either Content-Length or `Transfer-Encoding: chunked`");
    return 0;
}
