/* Listeners on loopback. */
#include <netinet/in.h>
#include <netinet/tcp.h>

#include <fcntl.h>
#include <string.h>

#include "alcove/base/listeners.h"
#include "alcove/base/scope.h"
#include "guest/node_agent/node_agent.h"
#include "guest/tcp_table.h"

#define MOST_PORTS 64
#define CONNECT_WAIT_MS 1000

static bool note_listener(const struct tcp_table_row *row, void *listeners)
{
    if (row->state == TCP_LISTEN)
        listeners_add(listeners, row->family, row->address, row->port);
    return row->state == TCP_LISTEN;
}

void ports_note_foreign(struct node_agent *agent)
{
    struct listeners listeners = {0};

    tcp_table_each(note_listener, &listeners);
    memcpy(agent->foreign_ports, listeners.ports, sizeof(agent->foreign_ports));
}

int ports_list(const struct node_agent_call *call, struct error *err)
{
    struct listeners listeners = {0};
    uint16_t ports[MOST_PORTS];
    size_t count = 0;

    (void)err;
    tcp_table_each(note_listener, &listeners);
    for (unsigned port = 1; port <= UINT16_MAX && count < MOST_PORTS; port++)
        if (listeners_has(listeners.ports, (uint16_t)port) &&
            !listeners_has(call->agent->foreign_ports, (uint16_t)port))
            ports[count++] = (uint16_t)port;
    return node_agent_done(call, ports, count * sizeof(*ports));
}

int ports_connect(const struct node_agent_call *call, struct error *err)
{
    struct listeners listeners = {.wanted = (uint16_t)call->request.number};
    AUTO_FD int made = -1, twin = -1;

    tcp_table_each(note_listener, &listeners);
    if (!listeners.found.any.sa_family ||
        listeners_has(call->agent->foreign_ports, listeners.wanted))
        return error_set(err, ERROR_UPSTREAM, "port_closed",
                         "nothing listens on port %u in the sandbox; start the server again",
                         listeners.wanted);
    made = socket(listeners.found.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (made < 0 || (twin = fcntl(made, F_DUPFD_CLOEXEC, 0)) < 0)
        return error_errno(err, "make a socket in the sandbox");
    if (!listeners_connect(&listeners, made, CONNECT_WAIT_MS))
        return error_set(err, ERROR_UPSTREAM, "port_closed",
                         "the server on port %u in the sandbox takes no connection",
                         listeners.wanted);
    mux_add_sink(&call->agent->mux, call->id + NODE_AGENT_INPUT, TAKE_FD(made));
    mux_add_source(&call->agent->mux, call->id + NODE_AGENT_OUTPUT, TAKE_FD(twin));
    return node_agent_done(call, NULL, 0);
}
