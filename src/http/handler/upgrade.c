#include "http/handler/upgrade.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>

#include "alcove/base/mem.h"
#include "alcove/http/handler/tls.h"
#include "http/handler/exchange.h"

#define PROBE_AFTER_S 30
#define ACCEPT_MS 10000
#define LINGER_MS 2000

static void set_option(int socket, int level, int name, int value)
{
    setsockopt(socket, level, name, &value, sizeof(value));
}

struct upgrade upgrade_begin(struct request *request)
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
    return (struct upgrade){socket, tls_session_of(request->exchange->connection)};
}

static ssize_t set_errno(ssize_t result)
{
    if (result >= 0)
        return result;
    errno = result == GNUTLS_E_AGAIN || result == GNUTLS_E_INTERRUPTED ? EAGAIN : ECONNRESET;
    return -1;
}

ssize_t upgrade_receive(const struct upgrade *client, void *bytes, size_t size)
{
    if (client->tls)
        return set_errno(gnutls_record_recv(client->tls, bytes, size));
    return recv(client->socket, bytes, size, MSG_DONTWAIT);
}

ssize_t upgrade_send(const struct upgrade *client, const void *bytes, size_t length, bool more)
{
    if (client->tls)
        return set_errno(gnutls_record_send(client->tls, bytes, length));
    return send(client->socket, bytes, length, MSG_DONTWAIT | MSG_NOSIGNAL | (more ? MSG_MORE : 0));
}

void upgrade_poll(const struct upgrade *client, struct pollfd *watched, size_t count,
                  int timeout_ms)
{
    bool has_input =
        client->tls && watched[0].events & POLLIN && gnutls_record_check_pending(client->tls);

    poll(watched, count, has_input ? 0 : timeout_ms);
    if (has_input)
        watched[0].revents |= POLLIN;
}

static bool await(int socket, short events, int64_t deadline_ms)
{
    return clock_mono_ms() < deadline_ms &&
           poll(&(struct pollfd){socket, events, 0}, 1, clock_timeout(deadline_ms)) > 0;
}

bool upgrade_accept(const struct upgrade *client, const char *headers)
{
    AUTO_FREE char *head = mem_printf("HTTP/1.1 101 Switching Protocols\r\n"
                                      "Connection: Upgrade\r\nUpgrade: websocket\r\n%s\r\n",
                                      headers);
    int64_t deadline = clock_mono_ms() + ACCEPT_MS;

    for (const char *rest = head; *rest;) {
        ssize_t sent = upgrade_send(client, rest, strlen(rest), false);

        if (sent >= 0)
            rest += sent;
        else if (errno != EAGAIN || !await(client->socket, POLLOUT, deadline))
            return false;
    }
    return true;
}

int64_t upgrade_quiet_ms(const struct upgrade *client)
{
    struct tcp_info info;

    if (getsockopt(client->socket, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof(info)}) < 0)
        return CLOCK_NEVER;
    return info.tcpi_last_data_sent;
}

void upgrade_end(const struct upgrade *client)
{
    const int socket = client->socket;
    int64_t deadline = clock_mono_ms() + LINGER_MS;
    char unwanted[4096];

    while (client->tls && gnutls_bye(client->tls, GNUTLS_SHUT_WR) == GNUTLS_E_AGAIN &&
           await(socket, POLLOUT, deadline))
        continue;
    shutdown(socket, SHUT_WR);
    while (await(socket, POLLIN, deadline) &&
           recv(socket, unwanted, sizeof(unwanted), MSG_DONTWAIT) > 0)
        continue;
}
