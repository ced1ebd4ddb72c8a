/*
 * The servers inside a local sandbox, reached through sockets that its init makes. The kernel is
 * asked by netlink, for listeners alone. /proc/net/tcp would walk the connections of the whole
 * host, which takes longer than a run.
 */
#include "sandbox/local/local_sandbox.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include <libmnl/libmnl.h>
#include <linux/inet_diag.h>
#include <linux/sock_diag.h>
#include <stdalign.h>

#include "alcove/base/listeners.h"

#define GATEWAY_PORT 53 /* on which code can't listen */
#define CONNECT_WAIT_MS 10000

static int open_socket(struct local_sandbox *instance, enum wire_guest_op op, struct error *err)
{
    const struct wire_guest_request request = {.op = op};
    AUTO_FDS struct msg_fds fds = {0};
    struct wire_reply reply;

    if (local_sandbox_call_init(instance, &request, -1, &reply, &fds, err) < 0)
        return -1;
    return fds.count == 1 ? TAKE_FD(fds.fd[0]) : error_internal(err, "init gave no socket");
}

static int note_listener(const struct nlmsghdr *message, void *data)
{
    const struct inet_diag_msg *listener = mnl_nlmsg_get_payload(message);
    uint16_t port;

    if (mnl_nlmsg_get_payload_len(message) < sizeof(*listener))
        return MNL_CB_ERROR;
    port = ntohs(listener->id.idiag_sport);
    if (port != GATEWAY_PORT)
        listeners_add(data, listener->idiag_family, listener->id.idiag_src, port);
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
static int dump(int netlink, uint8_t family, struct listeners *listeners)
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

        more = got <= 0 ? -1 : mnl_cb_run(bytes, (size_t)got, 0, 0, note_listener, listeners);
    }
    return more;
}

static int find_listeners(struct local_sandbox *instance, struct listeners *listeners,
                          struct error *err)
{
    LOCK(&instance->diagnostics_lock);

    if (instance->dead)
        return sandbox_gone(err);
    if (instance->diagnostics < 0 &&
        (instance->diagnostics = open_socket(instance, WIRE_SOCKET_DIAGNOSTICS, err)) < 0)
        return -1;
    if (dump(instance->diagnostics, AF_INET, listeners) == 0 &&
        dump(instance->diagnostics, AF_INET6, listeners) == 0)
        return 0;
    scope_close(&instance->diagnostics); /* with what is unread */
    return error_errno(err, "list the sandbox's ports, which needs the kernel module tcp_diag");
}

json_t *local_ports_list(struct sandbox *sandbox, struct error *err)
{
    struct listeners listeners = {0};
    json_t *ports;

    if (find_listeners(local_sandbox_of(sandbox), &listeners, err) < 0)
        return NULL;
    ports = json_array();
    for (size_t word = 0; word < COUNT_OF(listeners.ports); word++)
        for (uint64_t bits = listeners.ports[word];
             bits && json_array_size(ports) < SANDBOX_MAX_PORTS; bits &= bits - 1)
            json_array_append_new(ports,
                                  json_integer((json_int_t)word * 64 + __builtin_ctzll(bits)));
    return ports;
}

int local_ports_connect(struct sandbox *sandbox, uint16_t port, struct error *err)
{
    struct local_sandbox *instance = local_sandbox_of(sandbox);
    struct listeners listeners = {.wanted = port};
    AUTO_FD int socket = -1;

    if (find_listeners(instance, &listeners, err) < 0)
        return -1;
    if (!listeners.found.any.sa_family)
        return error_set(err, ERROR_UPSTREAM, SANDBOX_PORT_CLOSED,
                         "nothing listens on port %u in the sandbox; start the server again", port);
    socket = open_socket(
        instance, listeners.found.any.sa_family == AF_INET ? WIRE_SOCKET_V4 : WIRE_SOCKET_V6, err);
    if (socket >= 0 && !listeners_connect(&listeners, socket, CONNECT_WAIT_MS))
        return error_set(err, ERROR_UPSTREAM, SANDBOX_PORT_CLOSED,
                         "the server on port %u in the sandbox takes no connection", port);
    return TAKE_FD(socket);
}
