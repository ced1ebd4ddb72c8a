#include "http/preview/proxy_tunnel.h"

#include <string.h>

#include "alcove/base/mem.h"
#include "http/preview/proxy_response.h"

#define QUIET_TICK_MS 3000

enum {
    CLIENT,
    SERVER,
    ENDS
};

/* One end, and what was read from it that the other has not taken yet. */
struct end {
    struct upgrade connection;
    size_t length, sent;
    char bytes[PROXY_RESPONSE_MAX_PIECE];
};

static bool is_drained(const struct end *end)
{
    return end->sent == end->length;
}

/* These two are false once the connection is over. */
static bool fill(struct end *end)
{
    ssize_t got = upgrade_receive(&end->connection, end->bytes, sizeof(end->bytes));

    end->length = got > 0 ? (size_t)got : 0;
    end->sent = 0;
    return got > 0 || (got < 0 && errno == EAGAIN);
}

static bool drain(struct end *end, const struct end *to)
{
    ssize_t sent = is_drained(end) ? 0
                                   : upgrade_send(&to->connection, end->bytes + end->sent,
                                                  end->length - end->sent, false);

    end->sent += sent > 0 ? (size_t)sent : 0;
    return sent >= 0 || errno == EAGAIN;
}

static struct pollfd watch(const struct end *end, const struct end *other)
{
    return (struct pollfd){
        end->connection.socket,
        (short)((is_drained(end) ? POLLIN : 0) | (is_drained(other) ? 0 : POLLOUT)), 0};
}

static bool step(struct end ends[ENDS], struct preview *preview)
{
    struct pollfd watched[ENDS] = {watch(&ends[CLIENT], &ends[SERVER]),
                                   watch(&ends[SERVER], &ends[CLIENT])};
    struct error err; /* which nobody can be told any more */

    /* A server that has closed would end the wait at once, while its last bytes are still here. */
    if (!watched[SERVER].events)
        watched[SERVER].fd = -1;
    upgrade_poll(&ends[CLIENT].connection, watched, ENDS, QUIET_TICK_MS);
    if (watched[CLIENT].revents & (POLLERR | POLLHUP))
        return false;
    for (size_t i = 0; i < ENDS; i++)
        if (watched[i].revents && is_drained(&ends[i]) && !fill(&ends[i]))
            return false;
    if (preview_confirm(preview, &err) < 0 ||
        (watched[CLIENT].revents & POLLIN &&
         port_connection_note_input(&preview->connection, &err) < 0))
        return false;
    return drain(&ends[SERVER], &ends[CLIENT]) && drain(&ends[CLIENT], &ends[SERVER]);
}

void proxy_tunnel_run(const struct upgrade *client, struct preview *preview,
                      const struct buf *early)
{
    AUTO_FREE struct end *ends = mem_zero(ENDS, sizeof(struct end));

    ends[CLIENT].connection = *client;
    ends[SERVER].connection.socket = preview->connection.socket;
    ends[SERVER].length = early->length;
    memcpy(ends[SERVER].bytes, buf_text(early), early->length);
    port_connection_linger(&preview->connection);
    while (step(ends, preview))
        continue;
}
