#include "alcove/gateway/proxy/sandbox_egress.h"

#include <poll.h>
#include <sys/epoll.h>

#include "alcove/base/clock.h"
#include "alcove/base/mem.h"
#include "alcove/egress/egress_override.h"
#include "alcove/net/rate_limit.h"
#include "gateway/proxy/gateway_state.h"

#define DNS_PORT 53
#define ACCEPTS_PER_TURN 16
#define MAX_BACKLOG 1024 /* above the listener's own */
#define ACCEPT_RETRY_MS 100

#define MAX_CONNECTIONS 256
#define ASSURED_CONNECTIONS 16 /* the last quarter of the gateway's is for sandboxes below this */
#define CONNECTION_BURST 2000
#define CONNECTION_INTERVAL_MS 5
#define REFUSAL_BURST 200 /* these two limit the log, not the notices */
#define REFUSAL_INTERVAL_MS 100

int sandbox_egress_check(const struct sandbox_egress *sandbox, const struct host *host,
                         uint16_t port, struct error *err)
{
    char label[HOST_LABEL_SIZE];

    if (sandbox->closed)
        return egress_refuse(err,
                             "%s is not allowed: the network is closed while a protected turn or "
                             "conversation holds documents that may not leave.",
                             host_label(host, port, label));
    return egress_check_host(sandbox->policy, host, port, err);
}

void sandbox_egress_log(const struct sandbox_egress *sandbox, struct gateway_record *record)
{
    record->owner = sandbox->owner;
    record->started_ms = clock_wall_ms() - record->duration_ms;
    gateway_log(sandbox->gateway, sandbox->mask, *record);
}

void sandbox_egress_refuse(struct sandbox_egress *sandbox, const struct host *host, uint16_t port,
                           const struct error *why)
{
    denials_add(&sandbox->denials, why->code, why->detail);
    if (rate_limit_add(&sandbox->refusal_rate, REFUSAL_INTERVAL_MS, REFUSAL_BURST) <= REFUSAL_BURST)
        sandbox_egress_log(sandbox,
                           &(struct gateway_record){
                               .host = host->text, .port = port, .address = "", .failure = why});
}

void sandbox_egress_count(struct sandbox_egress *sandbox, int change)
{
    sandbox->connection_count += (size_t)change;
    sandbox->gateway->connection_count += (size_t)change;
}

static int check_limits(struct sandbox_egress *sandbox, struct error *err)
{
    const struct gateway *gateway = sandbox->gateway;
    size_t room = sandbox->connection_count < ASSURED_CONNECTIONS
                      ? gateway->max_connections
                      : gateway->max_connections / 4 * 3;

    if (sandbox->connection_count >= MAX_CONNECTIONS)
        return egress_refuse(err, "A connection was refused: a sandbox may have %d open at once.",
                             MAX_CONNECTIONS);
    if (gateway->connection_count >= room)
        return destination_fail(err, "A connection failed: the server has too many open. Try "
                                     "again, with fewer at once.");
    if (rate_limit_add(&sandbox->connection_rate, CONNECTION_INTERVAL_MS, CONNECTION_BURST) >
        CONNECTION_BURST)
        return egress_refuse(err,
                             "A connection was refused: after a burst of %d, a sandbox may open %d "
                             "a second. Reuse connections.",
                             CONNECTION_BURST, 1000 / CONNECTION_INTERVAL_MS);
    return 0;
}

/* The socket's own address is the one that the sandbox called. */
static void admit(struct sandbox_egress *sandbox, int accepted)
{
    AUTO_FD int fd = accepted;
    struct sockaddr_storage called;
    struct address address;
    struct host host;
    struct error why;
    uint16_t port;
    bool is_dns;

    if (getsockname(fd, (struct sockaddr *)&called, &(socklen_t){sizeof(called)}) < 0 ||
        !address_from_socket((struct sockaddr *)&called, &address, &port))
        return;
    host = fake_ip_find(&sandbox->names, &address);
    is_dns = port == DNS_PORT && address_classify(&address) == ADDRESS_LOOPBACK;
    if ((!is_dns && sandbox_egress_check(sandbox, &host, port, &why) < 0) ||
        check_limits(sandbox, &why) < 0) {
        sandbox_egress_refuse(sandbox, &host, port, &why);
        setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1},
                   sizeof(struct linger));
    } else if (is_dns) {
        dns_server_serve(sandbox, TAKE_FD(fd));
    } else {
        connection_start(sandbox, TAKE_FD(fd), &host, port);
    }
}

static void accept_some(struct sandbox_egress *sandbox, int most)
{
    int fd = 0;

    sandbox->accepting = true;
    while (most-- &&
           (fd = accept4(sandbox->listener.fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC)) >= 0)
        admit(sandbox, fd);
    if (fd >= 0 || errno != EAGAIN)
        reactor_arm(sandbox->gateway->reactor, &sandbox->accept_again,
                    fd >= 0 ? 0 : ACCEPT_RETRY_MS);
    else if (sandbox->reopening)
        sandbox->closed = sandbox->reopening = false;
    sandbox->accepting = false;
}

static void on_listener(void *data)
{
    accept_some(data, ACCEPTS_PER_TURN);
}

static void accept_backlog(void *data)
{
    accept_some(data, MAX_BACKLOG);
}

static void on_resolver(void *data)
{
    struct sandbox_egress *sandbox = data;

    if (dns_server_answer_datagrams(sandbox))
        reactor_arm(sandbox->gateway->reactor, &sandbox->answer_again, 0);
}

static void shut_down(void *data)
{
    struct sandbox_egress *sandbox = data;
    struct reactor *reactor = sandbox->gateway->reactor;

    connection_reset_all(sandbox);
    dns_server_reset_all(sandbox);
    resolver_disown(sandbox->gateway->resolver, sandbox);
    reactor_close(reactor, &sandbox->listener);
    reactor_close(reactor, &sandbox->resolver);
    reactor_disarm(reactor, &sandbox->accept_again);
    reactor_disarm(reactor, &sandbox->answer_again);
}

void sandbox_egress_detach(struct sandbox_egress *sandbox)
{
    if (!sandbox)
        return;
    reactor_call(sandbox->gateway->reactor, shut_down, sandbox);
    fake_ip_release(&sandbox->names);
    denials_release(&sandbox->denials);
    egress_free(sandbox->policy);
    credential_release_all(&sandbox->credentials);
    mask_unref(sandbox->mask);
    free(sandbox);
}

struct sandbox_egress *sandbox_egress_attach(struct gateway *gateway,
                                             struct sandbox_egress_sockets sockets,
                                             struct egress *policy, int64_t owner, bool closed,
                                             struct error *err)
{
    struct sandbox_egress *sandbox = NEW(struct sandbox_egress);

    sandbox->gateway = gateway;
    sandbox->policy = policy;
    sandbox->owner = owner;
    sandbox->closed = closed;
    sandbox->listener = (struct reactor_watch){sockets.listener, on_listener, sandbox, false};
    sandbox->resolver = (struct reactor_watch){sockets.resolver, on_resolver, sandbox, false};
    sandbox->accept_again = (struct reactor_timer){.fire = on_listener, .data = sandbox};
    sandbox->answer_again = (struct reactor_timer){.fire = on_resolver, .data = sandbox};
    sandbox->denials = DENIALS_INIT;
    queue_init(&sandbox->queue, gateway->reactor);
    if (reactor_watch(gateway->reactor, &sandbox->listener, EPOLLIN, err) < 0 ||
        reactor_watch(gateway->reactor, &sandbox->resolver, EPOLLIN, err) < 0) {
        sandbox_egress_detach(sandbox);
        return NULL;
    }
    return sandbox;
}

static void close_network(void *data)
{
    struct sandbox_egress *sandbox = data;

    sandbox->closed = true;
    sandbox->reopening = false;
    connection_reset_all(sandbox);
}

static void open_network(void *data)
{
    struct sandbox_egress *sandbox = data;

    sandbox->reopening = true;
    accept_backlog(sandbox);
}

void sandbox_egress_set_closed(struct sandbox_egress *sandbox, bool closed)
{
    reactor_call(sandbox->gateway->reactor, closed ? close_network : open_network, sandbox);
}

struct new_rules {
    struct sandbox_egress *sandbox;
    struct egress_override *override;
    struct egress *policy;
};

static void replace_override(void *data)
{
    const struct new_rules *rules = data;
    struct sandbox_egress *sandbox = rules->sandbox;

    accept_backlog(sandbox); /* what was sent under the old rules is judged by them too */
    egress_override_free(sandbox->policy->override);
    sandbox->policy->override = rules->override;
    connection_reset_refused(sandbox);
}

void sandbox_egress_set_override(struct sandbox_egress *sandbox, struct egress_override *override)
{
    reactor_call(sandbox->gateway->reactor, replace_override,
                 &(struct new_rules){sandbox, .override = override});
}

static void replace_policy(void *data)
{
    const struct new_rules *rules = data;
    struct sandbox_egress *sandbox = rules->sandbox;
    AUTO(egress_free) struct egress *old = sandbox->policy;

    accept_backlog(sandbox);
    rules->policy->override = TAKE(old->override);
    sandbox->policy = rules->policy;
    connection_reset_refused(sandbox);
}

void sandbox_egress_set_policy(struct sandbox_egress *sandbox, struct egress *policy)
{
    reactor_call(sandbox->gateway->reactor, replace_policy,
                 &(struct new_rules){sandbox, .policy = policy});
}

struct secrets {
    struct sandbox_egress *sandbox;
    struct credentials credentials;
    struct mask *mask;
};

/* Leaves the old ones in their place. */
static void swap_secrets(void *data)
{
    struct secrets *secrets = data, new = *secrets;
    struct sandbox_egress *sandbox = secrets->sandbox;

    *secrets = (struct secrets){sandbox, sandbox->credentials, sandbox->mask};
    sandbox->credentials = new.credentials;
    sandbox->mask = new.mask;
    connection_reset_withdrawn(sandbox, &secrets->credentials);
}

int sandbox_egress_set_secrets(struct sandbox_egress *sandbox, const json_t *credentials,
                               struct mask *mask, struct error *err)
{
    struct secrets secrets = {.sandbox = sandbox, .mask = mask_ref(mask)};
    int status = credential_read_all(credentials, &secrets.credentials, err);

    if (status < 0)
        credential_release_all(&secrets.credentials);
    reactor_call(sandbox->gateway->reactor, swap_secrets, &secrets);
    credential_release_all(&secrets.credentials);
    mask_unref(secrets.mask);
    return status;
}

uint64_t sandbox_egress_cursor(struct sandbox_egress *sandbox)
{
    return denials_cursor(&sandbox->denials);
}

void sandbox_egress_read_denials(struct sandbox_egress *sandbox, uint64_t cursor, denials_fn *each,
                                 void *data)
{
    struct pollfd waiting = {.fd = sandbox->listener.fd, .events = POLLIN};

    /* A program can connect, send and exit before the gateway has looked at its connection. */
    if (poll(&waiting, 1, 0) > 0 || sandbox->accepting)
        reactor_call(sandbox->gateway->reactor, accept_backlog, sandbox);
    denials_read(&sandbox->denials, cursor, each, data);
}
