/* Listeners on loopback. They are read from /proc, since a service's kernel may lack tcp_diag. */
#include <netinet/in.h>
#include <netinet/tcp.h>

#include <fcntl.h>
#include <string.h>

#include "alcove/base/fs.h"
#include "alcove/base/listeners.h"
#include "guest/node_agent/node_agent.h"

#define MOST_PORTS 64
#define CONNECT_WAIT_MS 1000
#define WORD_DIGITS 8

static bool has(const uint64_t *set, unsigned port)
{
    return set[port / 64] >> port % 64 & 1;
}

/*
 * A line is "0: ADDRESS:PORT ADDRESS:PORT STATE ...". The listeners come first. An address is one
 * or four words, each in the host's byte order.
 */
static void read_table(const char *path, int family, struct listeners *listeners)
{
    AUTO(fclose) FILE *table = fopen(path, "re");
    char line[256], address[40], port[5], state[3];

    while (table && fgets(line, sizeof(line), table)) {
        uint32_t bound[4] = {0};

        if (sscanf(line, "%*s %32[0-9A-F]:%4s %*s %2s", address, port, state) != 3)
            continue;
        if (strtoul(state, NULL, 16) != TCP_LISTEN)
            return;
        for (size_t word = strlen(address) / WORD_DIGITS; word-- > 0;) {
            bound[word] = (uint32_t)strtoul(address + word * WORD_DIGITS, NULL, 16);
            address[word * WORD_DIGITS] = '\0';
        }
        listeners_add(listeners, family, bound, (uint16_t)strtoul(port, NULL, 16));
    }
}

static void find_listeners(struct listeners *listeners)
{
    read_table("/proc/net/tcp", AF_INET, listeners);
    read_table("/proc/net/tcp6", AF_INET6, listeners);
}

void ports_note_foreign(struct node_agent *agent)
{
    struct listeners listeners = {0};

    find_listeners(&listeners);
    memcpy(agent->foreign_ports, listeners.ports, sizeof(agent->foreign_ports));
}

int ports_list(const struct node_agent_call *call, struct error *err)
{
    struct listeners listeners = {0};
    uint16_t ports[MOST_PORTS];
    size_t count = 0;

    (void)err;
    find_listeners(&listeners);
    for (unsigned port = 1; port <= UINT16_MAX && count < MOST_PORTS; port++)
        if (has(listeners.ports, port) && !has(call->agent->foreign_ports, port))
            ports[count++] = (uint16_t)port;
    return node_agent_done(call, ports, count * sizeof(*ports));
}

int ports_connect(const struct node_agent_call *call, struct error *err)
{
    struct listeners listeners = {.wanted = (uint16_t)call->request.number};
    AUTO_FD int made = -1, twin = -1;

    find_listeners(&listeners);
    if (!listeners.found.any.sa_family || has(call->agent->foreign_ports, listeners.wanted))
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
