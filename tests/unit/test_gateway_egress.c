/*
 * A sandbox's egress on real sockets. The gateway and its server live in one private network
 * namespace, and this thread moves on into another, where it plays the sandbox.
 */
#include "egress_support.h"

#include <fcntl.h>
#include <net/if.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sched.h>
#include <semaphore.h>
#include <sys/ioctl.h>

#include "alcove/base/fs.h"
#include "gateway/dns/dns.h"
#include "gateway/proxy/gateway_state.h"
#include "root/isolation/network.h"

#define SERVER "192.0.2.1"
#define PORT 7
#define PATIENCE_MS 30000
#define BUSY 100

struct world {
    int server;
    struct gateway *gateway;
    struct sandbox_egress *sandbox;
    int ended[2]; /* a pipe, with the owner of each connection that the gateway logs */
};

static void note_end(void *data, const struct gateway_record *record)
{
    const struct world *world = data;

    if (write(world->ended[1], &(char){(char)record->owner}, 1) != 1)
        abort();
}

static int socket_for(const char *host, uint16_t port, int type,
                      int (*action)(int, __CONST_SOCKADDR_ARG, socklen_t))
{
    struct address address = host_of(host).address;
    struct sockaddr_storage place;
    socklen_t size = address_to_socket(&address, port, &place);
    int fd = socket(AF_INET, type | SOCK_CLOEXEC, 0);

    /* A connection may be reset before connect() has returned. */
    assert_true(action(fd, (struct sockaddr *)&place, size) == 0 || errno == ECONNRESET);
    return fd;
}

static int start_server(void)
{
    AUTO_FD int any = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct ifreq up = {.ifr_name = "lo", .ifr_flags = IFF_UP};
    struct ifreq alias = {.ifr_name = "lo:1"};
    struct address address = host_of(SERVER).address;
    struct sockaddr_storage place;
    int server;

    memcpy(&alias.ifr_addr, &place, address_to_socket(&address, 0, &place));
    assert_int_equal(ioctl(any, SIOCSIFFLAGS, &up), 0);
    assert_int_equal(ioctl(any, SIOCSIFADDR, &alias), 0);
    server = socket_for(SERVER, PORT, SOCK_STREAM, bind);
    assert_int_equal(listen(server, 64), 0);
    return server;
}

static struct sandbox_egress *enter_sandbox(const struct world *world, int64_t owner,
                                            bool without_ipv6)
{
    struct network_sockets sockets;
    struct sandbox_egress *sandbox;
    struct error err;

    assert_int_equal(unshare(CLONE_NEWNET), 0);
    if (without_ipv6)
        assert_int_equal(fs_set(AT_FDCWD, "/proc/sys/net/ipv6/conf/all/disable_ipv6", &err, "1"),
                         0);
    assert_int_equal(network_set_up(&sockets, &err), 0);
    close(sockets.control);
    sandbox = sandbox_egress_attach(
        world->gateway, (struct sandbox_egress_sockets){sockets.listener, sockets.resolver},
        policy_of("{'allow': ['a.test', '" SERVER "']}"), owner, false, &err);
    assert_non_null(sandbox);
    return sandbox;
}

static int set_up(void **state)
{
    bool without_ipv6 = *state != NULL;
    struct world *world = *state = NEW(struct world);
    struct gateway_options options = {.log = note_end, .log_data = world};
    struct error err;

    assert_int_equal(unshare(CLONE_NEWNET), 0);
    world->server = start_server();
    assert_int_equal(pipe2(world->ended, O_CLOEXEC), 0);
    world->gateway = gateway_start(&options, &err);
    assert_non_null(world->gateway);
    world->sandbox = enter_sandbox(world, 0, without_ipv6);
    return 0;
}

static int tear_down(void **state)
{
    AUTO_FREE struct world *world = *state;

    sandbox_egress_detach(world->sandbox);
    gateway_stop(world->gateway);
    close(world->server);
    close(world->ended[0]);
    close(world->ended[1]);
    return 0;
}

static bool is_ready(int fd, int timeout_ms)
{
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, timeout_ms) == 1;
}

static ssize_t receive(int fd, void *bytes, size_t size)
{
    assert_true(is_ready(fd, PATIENCE_MS));
    return recv(fd, bytes, size, 0);
}

/* Gives the server's end, once a byte has got through. */
static int accept_from(const struct world *world, int client, char byte)
{
    char got;
    int accepted;

    assert_int_equal(send(client, &byte, 1, 0), 1);
    assert_true(is_ready(world->server, PATIENCE_MS));
    accepted = accept4(world->server, NULL, NULL, SOCK_CLOEXEC);
    assert_int_equal(receive(accepted, &got, 1), 1);
    assert_int_equal(got, byte);
    return accepted;
}

static int look_up(void)
{
    static const char query[] = "id\x01\0\0\x01\0\0\0\0\0\0\001a\x04test\0\0\x01\0\x01";
    AUTO_FD int udp = socket_for("127.0.0.53", 53, SOCK_DGRAM, connect);
    uint8_t reply[DNS_MAX_MESSAGE];

    assert_int_equal(send(udp, query, sizeof(query) - 1, 0), sizeof(query) - 1);
    assert_true(receive(udp, reply, sizeof(reply)) > 3);
    return reply[3] & 0x0f;
}

static void count_protected(void *data, const char *code, const char *detail)
{
    assert_string_equal(code, EGRESS_DENIED);
    assert_mentions(detail, "protected");
    ++*(int *)data;
}

static void closing_cuts_open_connections_and_lookups_until_it_is_undone(void **state)
{
    const struct world *world = *state;
    AUTO_FD int client = socket_for(SERVER, PORT, SOCK_STREAM, connect);
    AUTO_FD int accepted = accept_from(world, client, 'a');
    uint64_t cursor = sandbox_egress_cursor(world->sandbox);
    int denials = 0;
    char byte;

    assert_int_equal(look_up(), DNS_OK);
    sandbox_egress_set_closed(world->sandbox, true);
    send(client, "b", 1, MSG_NOSIGNAL);
    assert_int_equal(receive(accepted, &byte, 1), -1);
    assert_int_equal(errno, ECONNRESET);
    assert_true(receive(client, &byte, 1) <= 0);
    assert_int_equal(look_up(), DNS_NO_SUCH_NAME);
    sandbox_egress_read_denials(world->sandbox, cursor, count_protected, &denials);
    assert_int_equal(denials, 2);

    sandbox_egress_set_closed(world->sandbox, false);
    assert_int_equal(look_up(), DNS_OK);
}

static void what_was_sent_while_closed_does_not_leave_afterwards(void **state)
{
    const struct world *world = *state;

    for (int round = 0; round < 50; round++) {
        AUTO_FD int early = -1, late = -1;

        sandbox_egress_set_closed(world->sandbox, true);
        early = socket_for(SERVER, PORT, SOCK_STREAM, connect);
        send(early, "x", 1, MSG_NOSIGNAL);
        sandbox_egress_set_closed(world->sandbox, false);
        late = socket_for(SERVER, PORT, SOCK_STREAM, connect);
        close(accept_from(world, late, 'y'));
        assert_false(is_ready(world->server, 0));
    }
}

static void the_gateway_works_where_ipv6_is_switched_off(void **state)
{
    AUTO_FD int client = socket_for(SERVER, PORT, SOCK_STREAM, connect);

    close(accept_from(*state, client, 'a'));
    assert_int_equal(look_up(), DNS_OK);
}

static void what_follows_urgent_data_arrives(void **state)
{
    AUTO_FD int client = socket_for(SERVER, PORT, SOCK_STREAM, connect);
    AUTO_FD int accepted = accept_from(*state, client, 'a');
    char byte;

    assert_int_equal(send(accepted, "!", 1, MSG_OOB), 1);
    assert_int_equal(send(accepted, "b", 1, 0), 1);
    assert_int_equal(receive(client, &byte, 1), 1);
    assert_int_equal(byte, 'b');
}

/* The kernel forgets a closed socket in the end, and tells its peer nothing. */
static void a_connection_that_its_program_closed_ends_though_the_server_holds_on(void **state)
{
    const struct world *world = *state;
    int client = socket_for(SERVER, PORT, SOCK_STREAM, connect);
    AUTO_FD int accepted = accept_from(world, client, 'a');

    assert_int_equal(setsockopt(client, IPPROTO_TCP, TCP_LINGER2, &(int){1}, sizeof(int)), 0);
    close(client);
    assert_true(is_ready(world->ended[0], PATIENCE_MS));
}

static void wait_for_post(void *semaphore)
{
    sem_post(semaphore);
    sem_wait((sem_t *)semaphore + 1);
}

static void a_sandbox_s_many_connections_count_as_one_in_the_queue(void **state)
{
    const struct world *world = *state;
    sem_t signals[2]; /* the gateway is held up; it may go on */
    struct reactor_task hold = {.run = wait_for_post, .data = signals};
    struct sandbox_egress *neighbour = NULL;
    int clients[BUSY + 1], accepted[BUSY + 1];
    int ahead = 0;

    for (int i = 0; i <= BUSY; i++) {
        if (i == BUSY)
            neighbour = enter_sandbox(world, 1, false);
        clients[i] = socket_for(SERVER, PORT, SOCK_STREAM, connect);
        accepted[i] = accept_from(world, clients[i], 'a');
    }
    sem_init(&signals[0], 0, 0);
    sem_init(&signals[1], 0, 0);
    reactor_post(world->gateway->reactor, &hold);
    sem_wait(&signals[0]);
    for (int i = 0; i <= BUSY; i++) {
        close(clients[i]);
        close(accepted[i]);
    }
    sem_post(&signals[1]);
    for (char owner; read(world->ended[0], &owner, 1) == 1 && owner == 0;)
        ahead++;
    sandbox_egress_detach(neighbour);
    assert_in_range(ahead, 0, BUSY / 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(
            closing_cuts_open_connections_and_lookups_until_it_is_undone, set_up, tear_down),
        cmocka_unit_test_setup_teardown(what_was_sent_while_closed_does_not_leave_afterwards,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(what_follows_urgent_data_arrives, set_up, tear_down),
        cmocka_unit_test_setup_teardown(
            a_connection_that_its_program_closed_ends_though_the_server_holds_on, set_up,
            tear_down),
        cmocka_unit_test_setup_teardown(a_sandbox_s_many_connections_count_as_one_in_the_queue,
                                        set_up, tear_down),
        cmocka_unit_test_prestate_setup_teardown(the_gateway_works_where_ipv6_is_switched_off,
                                                 set_up, tear_down, "without IPv6"),
    };

    /* Someone who is not root then has the capabilities that network namespaces need. */
    if (geteuid() != 0)
        unshare(CLONE_NEWUSER);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
