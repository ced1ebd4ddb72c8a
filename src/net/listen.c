#include "alcove/net/listen.h"

#include <netinet/tcp.h>
#include <stdio.h>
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

static int describe(int listener, char bound[LISTEN_ADDRESS_SIZE], struct error *err)
{
    struct sockaddr_storage address = {0};
    socklen_t size = sizeof(address);
    char host[INET6_ADDRSTRLEN], port[8];

    if (getsockname(listener, (struct sockaddr *)&address, &size) < 0 ||
        getnameinfo((struct sockaddr *)&address, size, host, sizeof(host), port, sizeof(port),
                    NI_NUMERICHOST | NI_NUMERICSERV) != 0)
        return error_errno(err, "read the listening address");
    snprintf(bound, LISTEN_ADDRESS_SIZE, address.ss_family == AF_INET6 ? "[%s]:%s" : "%s:%s", host,
             port);
    return 0;
}

int listen_open(const char *address, char bound[LISTEN_ADDRESS_SIZE], struct error *err)
{
    AUTO(freeaddrinfo) struct addrinfo *found = listen_parse(address);
    AUTO_FD int fd = -1;
    const int on = 1;

    if (!found)
        return error_field(err, "listen", "cannot listen on \"%s\": give " LISTEN_FORM, address);
    fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    /* Connections inherit TCP_NODELAY. */
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) < 0 ||
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) < 0 ||
        bind(fd, found->ai_addr, found->ai_addrlen) < 0 || listen(fd, SOMAXCONN) < 0)
        return error_errno(err, "listen on %s", address);
    return describe(fd, bound, err) < 0 ? -1 : TAKE_FD(fd);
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
