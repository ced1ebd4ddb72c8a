#include "alcove/http/handover.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>

#include "alcove/base/clock.h"
#include "alcove/base/mem.h"
#include "alcove/http/exchange.h"

#define PROBE_AFTER_S 30
#define ACCEPT_MS 10000
#define LINGER_MS 2000

static void set_option(int socket, int level, int name, int value)
{
    setsockopt(socket, level, name, &value, sizeof(value));
}

int handover_begin(struct request *request)
{
    int socket = request_socket(request);

    request->exchange->status = MHD_HTTP_SWITCHING_PROTOCOLS;
    set_option(socket, IPPROTO_TCP, TCP_CORK, 0);
    set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, PROBE_AFTER_S);
    set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, PROBE_AFTER_S);
    /* Also for a client that is there, but takes nothing. */
    set_option(socket, IPPROTO_TCP, TCP_USER_TIMEOUT,
               (int)request->exchange->idle_timeout_s * 1000);
    return socket;
}

static bool await(int socket, short events, int64_t deadline_ms)
{
    return clock_mono_ms() < deadline_ms &&
           poll(&(struct pollfd){socket, events, 0}, 1, clock_timeout(deadline_ms)) > 0;
}

bool handover_accept(int socket, const char *headers)
{
    AUTO_FREE char *head = mem_printf("HTTP/1.1 101 Switching Protocols\r\n"
                                      "Connection: Upgrade\r\nUpgrade: websocket\r\n%s\r\n",
                                      headers);
    int64_t deadline = clock_mono_ms() + ACCEPT_MS;

    for (const char *rest = head; *rest;) {
        ssize_t sent = await(socket, POLLOUT, deadline)
                           ? send(socket, rest, strlen(rest), MSG_DONTWAIT | MSG_NOSIGNAL)
                           : -1;

        if (sent < 0)
            return false;
        rest += sent;
    }
    return true;
}

void handover_end(int socket)
{
    int64_t deadline = clock_mono_ms() + LINGER_MS;
    char unwanted[4096];

    shutdown(socket, SHUT_WR);
    while (await(socket, POLLIN, deadline) &&
           recv(socket, unwanted, sizeof(unwanted), MSG_DONTWAIT) > 0)
        continue;
}
