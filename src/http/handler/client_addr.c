#include <string.h>
#include <strings.h>

#include "alcove/net/listen.h"
#include "http/handler/exchange.h"

/* More than the headers can hold. */
#define CHAIN_MAX (128U << 10)
/* Of proxies behind one another. */
#define MOST_HOPS 16

static bool is_trusted(const struct request *request, const struct address *address)
{
    struct address_range range;

    DOC_EACH (proxy, doc_get(request->service->options, "http.trusted_proxies"))
        if (listen_parse_range(json_string_value(proxy), &range) &&
            address_in_range(address, &range))
            return true;
    return false;
}

/* Some proxies add a header of their own to the client's. */
static enum MHD_Result join_header(void *chain, enum MHD_ValueKind kind, const char *name,
                                   const char *value)
{
    (void)kind;
    if (strcasecmp(name, "X-Forwarded-For") == 0)
        buf_printf(chain, ",%s", value ? value : "");
    return MHD_YES;
}

/* Some proxies write the port too: 192.0.2.1:4711, or [2001:db8::1]:4711. */
static bool parse_hop(const char *text, struct address *address)
{
    text += strspn(text, " \t");
    if (*text == '[')
        return address_parse(text + 1, strcspn(text + 1, "]"), address);
    return address_parse(text, strcspn(text, " \t"), address) ||
           address_parse(text, strcspn(text, ":"), address);
}

struct address client_addr_of(const struct request *request)
{
    struct MHD_Connection *connection = request->exchange->connection;
    AUTO_BUF struct buf chain = BUF_INIT(CHAIN_MAX);
    struct address address = {0}, before;
    char *comma;

    address_from_socket(
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS)->client_addr,
        &address, &(uint16_t){0});
    MHD_get_connection_values(connection, MHD_HEADER_KIND, join_header, &chain);
    for (int hops = 0; hops < MOST_HOPS && chain.data && is_trusted(request, &address) &&
                       (comma = strrchr(chain.data, ',')) && parse_hop(comma + 1, &before);
         hops++) {
        address = before;
        *comma = '\0';
    }
    return address;
}
