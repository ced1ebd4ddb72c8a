#include "alcove/net/listen.h"

#include <stdint.h>
#include <string.h>

#include "alcove/base/mem.h"
#include "alcove/base/text.h"

struct addrinfo *listen_parse(const char *address)
{
    const struct addrinfo hints = {.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV,
                                   .ai_socktype = SOCK_STREAM};
    AUTO_FREE char *copy = mem_strndup(address, strlen(address));
    char *port = strrchr(copy, ':'), *end = NULL;
    struct addrinfo *found = NULL;
    const char *host = copy;

    if (!port)
        return NULL;
    *port++ = '\0';
    if (*copy == '[' && text_ends(copy, "]")) {
        port[-2] = '\0';
        host++;
    }
    if (text_equal(host, "localhost"))
        host = "127.0.0.1";
    if (!*port || strtoul(port, &end, 10) > UINT16_MAX || *end ||
        getaddrinfo(host, port, &hints, &found) != 0)
        return NULL;
    return found;
}

bool listen_parse_range(const char *text, struct address_range *range)
{
    const char *slash = strchrnul(text, '/');
    unsigned long bits, before = strchr(text, ':') ? 0 : ADDRESS_V4_OFFSET * 8;
    char *end;

    range->bits = ADDRESS_BITS;
    if (!address_parse(text, (size_t)(slash - text), &range->base))
        return false;
    if (!*slash)
        return true;
    bits = strtoul(slash + 1, &end, 10);
    if (slash[1] < '0' || slash[1] > '9' || *end || bits > ADDRESS_BITS - before)
        return false;
    range->bits = (unsigned)(before + bits);
    range->base = address_mask(&range->base, range->bits);
    return true;
}
