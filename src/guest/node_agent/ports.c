/* Listeners on loopback. They are read from /proc, since a service's kernel may lack tcp_diag. */
#include <netinet/in.h>
#include <netinet/tcp.h>

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "alcove/base/scope.h"
#include "guest/node_agent/node_agent.h"

#define MOST_PORTS 64
#define CONNECT_WAIT_MS 1000
#define WORD_DIGITS 8

DEFINE_AUTO(FILE *, fclose);

union endpoint {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

struct survey {
    uint64_t listening[(UINT16_MAX + 1) / 64];
    uint16_t wanted;
    union endpoint found;
};

static bool has(const uint64_t *set, unsigned port)
{
    return set[port / 64] >> port % 64 & 1;
}

/* An address is printed as one or four words, each in the host's byte order. */
static bool find_way_to(const char *digits, size_t count, uint16_t port, union endpoint *way)
{
    struct in6_addr bound = {0};
    uint32_t v4;

    for (size_t i = 0; i < 4 && (i + 1) * WORD_DIGITS <= count; i++) {
        char word[WORD_DIGITS + 1] = "";

        memcpy(word, digits + i * WORD_DIGITS, WORD_DIGITS);
        bound.s6_addr32[i] = (uint32_t)strtoul(word, NULL, 16);
    }
    if (count > WORD_DIGITS && !IN6_IS_ADDR_V4MAPPED(&bound)) {
        way->v6 = (struct sockaddr_in6){AF_INET6, htons(port), .sin6_addr = IN6ADDR_LOOPBACK_INIT};
        return IN6_IS_ADDR_UNSPECIFIED(&bound) || IN6_IS_ADDR_LOOPBACK(&bound);
    }
    v4 = ntohl(bound.s6_addr32[count > WORD_DIGITS ? 3 : 0]);
    way->v4 =
        (struct sockaddr_in){AF_INET, htons(port), .sin_addr = {htonl(v4 ? v4 : INADDR_LOOPBACK)}};
    return v4 == INADDR_ANY || v4 >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

/* A line is "0: ADDRESS:PORT ADDRESS:PORT STATE ...". The listeners come first. */
static void read_table(const char *path, struct survey *survey)
{
    AUTO(fclose) FILE *table = fopen(path, "re");
    char line[256], address[40], port_digits[5], state[3];
    union endpoint way;

    while (table && fgets(line, sizeof(line), table)) {
        uint16_t port;

        if (sscanf(line, "%*s %32[0-9A-F]:%4s %*s %2s", address, port_digits, state) != 3)
            continue;
        if (strtoul(state, NULL, 16) != TCP_LISTEN)
            return;
        port = (uint16_t)strtoul(port_digits, NULL, 16);
        if (!find_way_to(address, strlen(address), port, &way))
            continue;
        survey->listening[port / 64] |= UINT64_C(1) << port % 64;
        if (port == survey->wanted && !survey->found.any.sa_family)
            survey->found = way;
    }
}

static void take_survey(struct survey *survey)
{
    read_table("/proc/net/tcp", survey);
    read_table("/proc/net/tcp6", survey);
}

void ports_note_foreign(struct node_agent *agent)
{
    struct survey survey = {0};

    take_survey(&survey);
    memcpy(agent->foreign_ports, survey.listening, sizeof(agent->foreign_ports));
}

int ports_list(const struct node_agent_call *call, struct error *err)
{
    struct survey survey = {0};
    uint16_t ports[MOST_PORTS];
    size_t count = 0;

    (void)err;
    take_survey(&survey);
    for (unsigned port = 1; port <= UINT16_MAX && count < MOST_PORTS; port++)
        if (has(survey.listening, port) && !has(call->agent->foreign_ports, port))
            ports[count++] = (uint16_t)port;
    return node_agent_done(call, ports, count * sizeof(*ports));
}

static bool reach(int socket, const union endpoint *address)
{
    struct pollfd done = {.fd = socket, .events = POLLOUT};

    setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (connect(socket, &address->any, sizeof(*address)) < 0 && errno != EINPROGRESS)
        return false;
    return poll(&done, 1, CONNECT_WAIT_MS) > 0 && !(done.revents & POLLERR);
}

int ports_connect(const struct node_agent_call *call, struct error *err)
{
    struct survey survey = {.wanted = (uint16_t)call->request.number};
    AUTO_FD int made = -1, twin = -1;

    take_survey(&survey);
    if (!survey.found.any.sa_family || has(call->agent->foreign_ports, survey.wanted))
        return error_set(err, ERROR_UPSTREAM, "port_closed",
                         "nothing listens on port %u in the sandbox; start the server again",
                         survey.wanted);
    made = socket(survey.found.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (made < 0 || (twin = fcntl(made, F_DUPFD_CLOEXEC, 0)) < 0)
        return error_errno(err, "make a socket in the sandbox");
    if (!reach(made, &survey.found))
        return error_set(err, ERROR_UPSTREAM, "port_closed",
                         "the server on port %u in the sandbox takes no connection", survey.wanted);
    mux_add_sink(&call->agent->mux, call->id + NODE_AGENT_INPUT, TAKE_FD(made));
    mux_add_source(&call->agent->mux, call->id + NODE_AGENT_OUTPUT, TAKE_FD(twin));
    return node_agent_done(call, NULL, 0);
}
