#include "alcove/gateway/proxy/sandbox_egress.h"

#include <poll.h>
#include <sys/epoll.h>

#include "alcove/base/clock.h"
#include "alcove/base/mem.h"
#include "alcove/egress/egress_override.h"
#include "gateway/proxy/connection.h"
#include "gateway/proxy/dns_server.h"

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

static bool take_token(struct sandbox_egress_rate *rate, int64_t burst, int64_t interval_ms)
{
    int64_t now_ms = clock_mono_ms();
    int64_t full_at_ms = (rate->full_at_ms > now_ms ? rate->full_at_ms : now_ms) + interval_ms;

    if (full_at_ms - now_ms > burst * interval_ms)
        return false;
    rate->full_at_ms = full_at_ms;
    return true;
}

int uplink_check(const struct sandbox_egress *uplink, const struct host *host, uint16_t port,
                 struct error *err)
{
    char label[HOST_LABEL_SIZE];

    if (uplink->closed)
        return egress_refuse(err,
                             "%s is not allowed: the network is closed while a protected turn or "
                             "conversation holds documents that may not leave.",
                             host_label(host, port, label));
    return egress_check_host(uplink->policy, host, port, err);
}

void uplink_log(const struct sandbox_egress *uplink, struct gateway_record *record)
{
    record->owner = uplink->owner;
    record->started_ms = clock_wall_ms() - record->duration_ms;
    gateway_log(uplink->gateway, uplink->mask, *record);
}

void uplink_refuse(struct sandbox_egress *uplink, const struct host *host, uint16_t port,
                   const struct error *why)
{
    denials_add(&uplink->denials, why->code, why->detail);
    if (take_token(&uplink->refusal_rate, REFUSAL_BURST, REFUSAL_INTERVAL_MS))
        uplink_log(uplink, &(struct gateway_record){
                               .host = host->text, .port = port, .address = "", .failure = why});
}

void uplink_count(struct sandbox_egress *uplink, int change)
{
    uplink->connection_count += (size_t)change;
    uplink->gateway->connection_count += (size_t)change;
}

static int check_limits(struct sandbox_egress *uplink, struct error *err)
{
    const struct gateway *gateway = uplink->gateway;
    size_t room = uplink->connection_count < ASSURED_CONNECTIONS ? gateway->max_connections
                                                                 : gateway->max_connections / 4 * 3;

    if (uplink->connection_count >= MAX_CONNECTIONS)
        return egress_refuse(err, "A connection was refused: a sandbox may have %d open at once.",
                             MAX_CONNECTIONS);
    if (gateway->connection_count >= room)
        return destination_fail(err, "A connection failed: the server has too many open. Try "
                                     "again, with fewer at once.");
    if (!take_token(&uplink->connection_rate, CONNECTION_BURST, CONNECTION_INTERVAL_MS))
        return egress_refuse(err,
                             "A connection was refused: after a burst of %d, a sandbox may open %d "
                             "a second. Reuse connections.",
                             CONNECTION_BURST, 1000 / CONNECTION_INTERVAL_MS);
    return 0;
}

/* The socket's own address is the one that the sandbox called. */
static void admit(struct sandbox_egress *uplink, int accepted)
{
    AUTO_FD int fd = accepted;
    struct sockaddr_storage called;
    struct address address;
    struct host host;
    struct error why;
    uint16_t port;
    bool for_stub;

    if (getsockname(fd, (struct sockaddr *)&called, &(socklen_t){sizeof(called)}) < 0 ||
        !address_from_socket((struct sockaddr *)&called, &address, &port))
        return;
    host = fake_ip_find(&uplink->names, &address);
    for_stub = port == DNS_PORT && address_classify(&address) == ADDRESS_LOOPBACK;
    if ((!for_stub && uplink_check(uplink, &host, port, &why) < 0) ||
        check_limits(uplink, &why) < 0) {
        uplink_refuse(uplink, &host, port, &why);
        setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1},
                   sizeof(struct linger));
    } else if (for_stub) {
        dns_server_serve(uplink, TAKE_FD(fd));
    } else {
        connection_start(uplink, TAKE_FD(fd), &host, port);
    }
}

static void accept_some(struct sandbox_egress *uplink, int most)
{
    int fd = 0;

    uplink->accepting = true;
    while (most-- &&
           (fd = accept4(uplink->listener.fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC)) >= 0)
        admit(uplink, fd);
    if (fd >= 0 || errno != EAGAIN)
        reactor_arm(uplink->gateway->reactor, &uplink->accept_again, fd >= 0 ? 0 : ACCEPT_RETRY_MS);
    else if (uplink->reopening)
        uplink->closed = uplink->reopening = false;
    uplink->accepting = false;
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
    struct sandbox_egress *uplink = data;

    if (dns_server_answer_datagrams(uplink))
        reactor_arm(uplink->gateway->reactor, &uplink->answer_again, 0);
}

static void shut_down(void *data)
{
    struct sandbox_egress *uplink = data;
    struct reactor *reactor = uplink->gateway->reactor;

    connection_cut_all(uplink);
    dns_server_cut_all(uplink);
    resolver_disown(uplink->gateway->resolver, uplink);
    reactor_close(reactor, &uplink->listener);
    reactor_close(reactor, &uplink->resolver);
    reactor_disarm(reactor, &uplink->accept_again);
    reactor_disarm(reactor, &uplink->answer_again);
}

void sandbox_egress_detach(struct sandbox_egress *uplink)
{
    if (!uplink)
        return;
    reactor_call(uplink->gateway->reactor, shut_down, uplink);
    fake_ip_release(&uplink->names);
    denials_release(&uplink->denials);
    egress_free(uplink->policy);
    credential_release_all(&uplink->credentials);
    mask_unref(uplink->mask);
    free(uplink);
}

struct sandbox_egress *sandbox_egress_attach(struct gateway *gateway,
                                             struct sandbox_egress_sockets sockets,
                                             struct egress *policy, int64_t owner, bool closed,
                                             struct error *err)
{
    struct sandbox_egress *uplink = NEW(struct sandbox_egress);

    uplink->gateway = gateway;
    uplink->policy = policy;
    uplink->owner = owner;
    uplink->closed = closed;
    uplink->listener = (struct reactor_watch){sockets.listener, on_listener, uplink, false};
    uplink->resolver = (struct reactor_watch){sockets.resolver, on_resolver, uplink, false};
    uplink->accept_again = (struct reactor_timer){.fire = on_listener, .data = uplink};
    uplink->answer_again = (struct reactor_timer){.fire = on_resolver, .data = uplink};
    uplink->denials = DENIALS_INIT;
    queue_init(&uplink->queue, gateway->reactor);
    if (reactor_watch(gateway->reactor, &uplink->listener, EPOLLIN, err) < 0 ||
        reactor_watch(gateway->reactor, &uplink->resolver, EPOLLIN, err) < 0) {
        sandbox_egress_detach(uplink);
        return NULL;
    }
    return uplink;
}

static void close_up(void *data)
{
    struct sandbox_egress *uplink = data;

    uplink->closed = true;
    uplink->reopening = false;
    connection_cut_all(uplink);
}

static void open_up(void *data)
{
    struct sandbox_egress *uplink = data;

    uplink->reopening = true;
    accept_backlog(uplink);
}

void sandbox_egress_set_closed(struct sandbox_egress *uplink, bool closed)
{
    reactor_call(uplink->gateway->reactor, closed ? close_up : open_up, uplink);
}

struct new_rules {
    struct sandbox_egress *uplink;
    struct egress_override *narrowing;
    struct egress *policy;
};

static void narrow(void *data)
{
    const struct new_rules *rules = data;
    struct sandbox_egress *uplink = rules->uplink;

    accept_backlog(uplink); /* what was sent under the old rules is judged by them too */
    egress_override_free(uplink->policy->narrowing);
    uplink->policy->narrowing = rules->narrowing;
    connection_cut_refused(uplink);
}

void sandbox_egress_narrow(struct sandbox_egress *uplink, struct egress_override *narrowing)
{
    reactor_call(uplink->gateway->reactor, narrow,
                 &(struct new_rules){uplink, .narrowing = narrowing});
}

static void replace_policy(void *data)
{
    const struct new_rules *rules = data;
    struct sandbox_egress *uplink = rules->uplink;
    AUTO(egress_free) struct egress *old = uplink->policy;

    accept_backlog(uplink);
    rules->policy->narrowing = TAKE(old->narrowing);
    uplink->policy = rules->policy;
    connection_cut_refused(uplink);
}

void sandbox_egress_set_policy(struct sandbox_egress *uplink, struct egress *policy)
{
    reactor_call(uplink->gateway->reactor, replace_policy,
                 &(struct new_rules){uplink, .policy = policy});
}

struct handover {
    struct sandbox_egress *uplink;
    struct credentials credentials;
    struct mask *mask;
};

/* Leaves the old ones in their place. */
static void hand_over(void *data)
{
    struct handover *handover = data, new = *handover;
    struct sandbox_egress *uplink = handover->uplink;

    *handover = (struct handover){uplink, uplink->credentials, uplink->mask};
    uplink->credentials = new.credentials;
    uplink->mask = new.mask;
    connection_cut_withdrawn(uplink, &handover->credentials);
}

int sandbox_egress_set_secrets(struct sandbox_egress *uplink, const json_t *credentials,
                               struct mask *mask, struct error *err)
{
    struct handover handover = {.uplink = uplink, .mask = mask_ref(mask)};
    int status = credential_read_all(credentials, &handover.credentials, err);

    if (status < 0)
        credential_release_all(&handover.credentials);
    reactor_call(uplink->gateway->reactor, hand_over, &handover);
    credential_release_all(&handover.credentials);
    mask_unref(handover.mask);
    return status;
}

uint64_t sandbox_egress_cursor(struct sandbox_egress *uplink)
{
    return denials_cursor(&uplink->denials);
}

void sandbox_egress_read_denials(struct sandbox_egress *uplink, uint64_t cursor, denials_fn *each,
                                 void *data)
{
    struct pollfd waiting = {.fd = uplink->listener.fd, .events = POLLIN};

    /* A program can connect, send and exit before the gateway has looked at its connection. */
    if (poll(&waiting, 1, 0) > 0 || uplink->accepting)
        reactor_call(uplink->gateway->reactor, accept_backlog, uplink);
    denials_read(&uplink->denials, cursor, each, data);
}
