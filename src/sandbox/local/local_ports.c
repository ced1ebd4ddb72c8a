/*
 * The kernel is asked by netlink, for listeners alone. /proc/net/tcp would walk the connections of
 * the whole host, which takes longer than a run.
 */
#include "sandbox/local/local_ports.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include <libmnl/libmnl.h>
#include <linux/inet_diag.h>
#include <linux/sock_diag.h>
#include <poll.h>
#include <stdalign.h>
#include <string.h>

#include "alcove/base/clock.h"

#define GATEWAY_PORT 53 /* on which code can't listen */
#define CONNECT_WAIT_MS 10000

union endpoint {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

struct survey {
    uint64_t listening[(UINT16_MAX + 1) / 64];
    uint16_t wanted;
    union endpoint found; /* of the wanted port */
};

static int open_socket(struct local_sandbox *instance, enum wire_guest_op op, struct error *err)
{
    AUTO_FD int channel =
        local_sandbox_ask_init(instance, &(struct wire_guest_request){.op = op}, -1, err);
    AUTO_FDS struct msg_fds fds = {0};
    struct wire_reply reply;

    if (channel < 0)
        return -1;
    if (local_sandbox_receive(channel, &reply, &fds, clock_mono_ms() + LOCAL_SANDBOX_WAIT_MS, err) <
        0)
        return local_sandbox_failed(instance, err);
    return fds.count == 1 ? TAKE_FD(fds.fd[0]) : error_internal(err, "init gave no socket");
}

/* Code can bind any address, but a connection to one outside loopback would go to the gateway. */
static bool find_way_to(const struct inet_diag_msg *listener, union endpoint *way)
{
    struct in6_addr bound;
    uint32_t v4;

    memcpy(&bound, listener->id.idiag_src, sizeof(bound));
    if (listener->idiag_family == AF_INET6 && !IN6_IS_ADDR_V4MAPPED(&bound)) {
        way->v6 = (struct sockaddr_in6){.sin6_family = AF_INET6,
                                        .sin6_port = listener->id.idiag_sport,
                                        .sin6_addr = IN6ADDR_LOOPBACK_INIT};
        return IN6_IS_ADDR_UNSPECIFIED(&bound) || IN6_IS_ADDR_LOOPBACK(&bound);
    }
    v4 = ntohl(listener->id.idiag_src[listener->idiag_family == AF_INET6 ? 3 : 0]);
    way->v4 = (struct sockaddr_in){.sin_family = AF_INET,
                                   .sin_port = listener->id.idiag_sport,
                                   .sin_addr = {htonl(v4 ? v4 : INADDR_LOOPBACK)}};
    return v4 == INADDR_ANY || v4 >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

static int note_listener(const struct nlmsghdr *message, void *data)
{
    const struct inet_diag_msg *listener = mnl_nlmsg_get_payload(message);
    struct survey *survey = data;
    union endpoint way;
    uint16_t port;

    if (mnl_nlmsg_get_payload_len(message) < sizeof(*listener))
        return MNL_CB_ERROR;
    port = ntohs(listener->id.idiag_sport);
    if (port == GATEWAY_PORT || !find_way_to(listener, &way))
        return MNL_CB_OK;
    survey->listening[port / 64] |= UINT64_C(1) << port % 64;
    if (port == survey->wanted && !survey->found.any.sa_family)
        survey->found = way;
    return MNL_CB_OK;
}

/* The socket is init's choice, and libmnl follows a message's length even if it is negative. */
static ssize_t receive_from_kernel(int netlink, void *bytes, size_t size)
{
    struct sockaddr_nl sender = {0};
    ssize_t got = recvfrom(netlink, bytes, size, MSG_DONTWAIT, (struct sockaddr *)&sender,
                           &(socklen_t){sizeof(sender)});

    if (got < 0 || (sender.nl_family == AF_NETLINK && sender.nl_pid == 0))
        return got;
    errno = EBADMSG;
    return -1;
}

/* The kernel answers within send() and recv(), so nothing here waits. */
static int dump(int netlink, uint8_t family, struct survey *survey)
{
    const struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 body;
    } request = {{sizeof(request), SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST | NLM_F_DUMP, 0, 0},
                 {family, IPPROTO_TCP, .idiag_states = 1 << TCP_LISTEN}};
    alignas(struct nlmsghdr) char bytes[8192];
    int more = send(netlink, &request, sizeof(request), MSG_DONTWAIT) < 0 ? -1 : 1;

    while (more > 0) {
        ssize_t got = receive_from_kernel(netlink, bytes, sizeof(bytes));

        more = got <= 0 ? -1 : mnl_cb_run(bytes, (size_t)got, 0, 0, note_listener, survey);
    }
    return more;
}

static int take_survey(struct local_sandbox *instance, struct survey *survey, struct error *err)
{
    LOCK(&instance->diagnostics_lock);

    if (instance->dead)
        return sandbox_gone(err);
    if (instance->diagnostics < 0 &&
        (instance->diagnostics = open_socket(instance, WIRE_SOCKET_DIAGNOSTICS, err)) < 0)
        return -1;
    if (dump(instance->diagnostics, AF_INET, survey) == 0 &&
        dump(instance->diagnostics, AF_INET6, survey) == 0)
        return 0;
    scope_close(&instance->diagnostics); /* with what is unread */
    return error_errno(err, "list the sandbox's ports, which needs the kernel module tcp_diag");
}

json_t *local_ports_list(struct sandbox *sandbox, struct error *err)
{
    struct survey survey = {0};
    json_t *ports;

    if (take_survey(local_sandbox_of(sandbox), &survey, err) < 0)
        return NULL;
    ports = json_array();
    for (size_t word = 0; word < COUNT_OF(survey.listening); word++)
        for (uint64_t bits = survey.listening[word];
             bits && json_array_size(ports) < SANDBOX_MAX_PORTS; bits &= bits - 1)
            json_array_append_new(ports,
                                  json_integer((json_int_t)word * 64 + __builtin_ctzll(bits)));
    return ports;
}

static bool reach(int socket, const union endpoint *address)
{
    struct pollfd done = {.fd = socket, .events = POLLOUT};
    const int on = 1;

    setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
    if (connect(socket, &address->any, sizeof(*address)) < 0 && errno != EINPROGRESS)
        return false;
    return poll(&done, 1, CONNECT_WAIT_MS) > 0 && !(done.revents & POLLERR);
}

int local_ports_connect(struct sandbox *sandbox, uint16_t port, struct error *err)
{
    struct local_sandbox *instance = local_sandbox_of(sandbox);
    struct survey survey = {.wanted = port};
    AUTO_FD int socket = -1;

    if (take_survey(instance, &survey, err) < 0)
        return -1;
    if (!survey.found.any.sa_family)
        return error_set(err, ERROR_UPSTREAM, SANDBOX_PORT_CLOSED,
                         "nothing listens on port %u in the sandbox; start the server again", port);
    socket = open_socket(
        instance, survey.found.any.sa_family == AF_INET ? WIRE_SOCKET_V4 : WIRE_SOCKET_V6, err);
    if (socket >= 0 && !reach(socket, &survey.found))
        return error_set(err, ERROR_UPSTREAM, SANDBOX_PORT_CLOSED,
                         "the server on port %u in the sandbox takes no connection", port);
    return TAKE_FD(socket);
}
