#include "alcove/base/listeners.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>

/* Code can bind any address, but a connection to one outside loopback would leave the sandbox. */
static bool find_address(int family, const uint32_t bound[4], uint16_t port,
                         union listeners_address *to)
{
    uint32_t v4 = ntohl(bound[family == AF_INET6 ? 3 : 0]);
    struct in6_addr v6;

    memcpy(&v6, bound, sizeof(v6));
    if (family == AF_INET6 && !IN6_IS_ADDR_V4MAPPED(&v6)) {
        to->v6 = (struct sockaddr_in6){AF_INET6, htons(port), .sin6_addr = IN6ADDR_LOOPBACK_INIT};
        return IN6_IS_ADDR_UNSPECIFIED(&v6) || IN6_IS_ADDR_LOOPBACK(&v6);
    }
    to->v4 =
        (struct sockaddr_in){AF_INET, htons(port), .sin_addr = {htonl(v4 ? v4 : INADDR_LOOPBACK)}};
    return v4 == INADDR_ANY || v4 >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

void listeners_add(struct listeners *listeners, int family, const uint32_t bound[4], uint16_t port)
{
    union listeners_address address;

    if (!find_address(family, bound, port, &address))
        return;
    listeners->ports[port / 64] |= UINT64_C(1) << port % 64;
    if (port == listeners->wanted && !listeners->found.any.sa_family)
        listeners->found = address;
}

bool listeners_has(const uint64_t *ports, uint16_t port)
{
    return ports[port / 64] >> port % 64 & 1;
}

bool listeners_connect(const struct listeners *listeners, int socket, int timeout_ms)
{
    struct pollfd done = {.fd = socket, .events = POLLOUT};

    setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (connect(socket, &listeners->found.any, sizeof(listeners->found)) < 0 &&
        errno != EINPROGRESS)
        return false;
    return poll(&done, 1, timeout_ms) > 0 && !(done.revents & POLLERR);
}
