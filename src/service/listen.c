#include "alcove/service/listen.h"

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
