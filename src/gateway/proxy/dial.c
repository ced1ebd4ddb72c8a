#include "gateway/proxy/dial.h"

#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>

#include "alcove/base/mem.h"

#define LOOKUP_MS 30000
#define ATTEMPT_MS 3000 /* while there are other addresses to try */
#define LAST_ATTEMPT_MS 20000
#define MAX_PROXY_REPLY 8192

struct dial {
    const struct sandbox_egress *sandbox;
    const struct gateway *gateway;
    const struct destination *to;
    char *address;
    dial_fn *done;
    void *data;
    const struct upstream_proxy *proxy;
    struct host target;             /* what the proxy is asked for */
    struct resolver_answer targets; /* its checked addresses */
    size_t targets_tried;
    struct resolver_lookup *lookup;
    struct resolver_answer candidates; /* the addresses not yet tried */
    struct address current;
    struct reactor_watch watch;
    struct reactor_timer timer;
    bool asked_proxy;
};

static void try_next(struct dial *dial, int last_errno);
static void try_next_target(struct dial *dial);

void dial_cancel(struct dial *dial)
{
    if (!dial)
        return;
    if (dial->lookup)
        resolver_cancel(dial->gateway->resolver, dial->lookup);
    reactor_close(dial->gateway->reactor, &dial->watch);
    reactor_disarm(dial->gateway->reactor, &dial->timer);
    free(dial);
}

static void finish(struct dial *dial, const struct error *failure)
{
    dial_fn *done = dial->done;
    void *data = dial->data;
    int fd = failure ? -1 : reactor_unwatch(dial->gateway->reactor, &dial->watch);

    dial_cancel(dial);
    done(data, fd, failure);
}

static void fail(struct dial *dial, const char *what, const char *why)
{
    struct error err;

    error_fill(&err, ERROR_UPSTREAM, GATEWAY_FAILED, "%s is allowed, but %s: %s.", dial->to->label,
               what, why);
    finish(dial, &err);
}

/* Takes the reply's head and not a byte more, since the server may have spoken behind it. */
static void read_proxy_reply(struct dial *dial)
{
    char reply[MAX_PROXY_REPLY + 1];
    ssize_t got = recv(dial->watch.fd, reply, MAX_PROXY_REPLY, MSG_PEEK);
    const char *end;
    char status[4] = "";

    if (got < 0 && errno == EAGAIN)
        return;
    reply[got > 0 ? got : 0] = '\0';
    end = strstr(reply, "\r\n\r\n");
    if (!end && got > 0 && got < MAX_PROXY_REPLY)
        return;
    if (!end || sscanf(reply, "HTTP/1.%*1[01] %3[0-9]", status) != 1)
        fail(dial, "the upstream proxy failed", "it gave no HTTP answer");
    else if (status[0] == '5' && dial->targets_tried < dial->targets.count)
        try_next_target(dial);
    else if (status[0] != '2')
        fail(dial, "the upstream proxy refused it with the status", status);
    else if (recv(dial->watch.fd, reply, (size_t)(end + 4 - reply), 0) != end + 4 - reply)
        fail(dial, "the upstream proxy failed", "its answer broke off");
    else
        finish(dial, NULL);
}

static void ask_proxy(struct dial *dial)
{
    char label[HOST_LABEL_SIZE];
    AUTO_FREE char *request =
        mem_printf("CONNECT %s HTTP/1.1\r\nHost: %s\r\n%s\r\n",
                   host_label(&dial->target, dial->to->port, label), label, dial->proxy->headers);

    dial->asked_proxy = true;
    reactor_arm(dial->gateway->reactor, &dial->timer, LAST_ATTEMPT_MS);
    if (send(dial->watch.fd, request, strlen(request), MSG_NOSIGNAL) != (ssize_t)strlen(request))
        fail(dial, "the upstream proxy failed", "it took no request");
}

static void on_ready(void *data)
{
    struct dial *dial = data;
    int errnum = 0;

    if (dial->asked_proxy) {
        read_proxy_reply(dial);
        return;
    }
    if (dial->watch.failed)
        getsockopt(dial->watch.fd, SOL_SOCKET, SO_ERROR, &errnum, &(socklen_t){sizeof(errnum)});
    if (errnum)
        try_next(dial, errnum);
    else if (dial->proxy && !dial->to->proxy_headers)
        ask_proxy(dial);
    else
        finish(dial, NULL);
}

/* The families take turns, so that a broken IPv6 costs one attempt and not many. */
static void take_candidate(struct dial *dial, bool is_retry)
{
    struct resolver_answer *left = &dial->candidates;
    size_t chosen = 0;

    while (is_retry && chosen < left->count &&
           address_is_v4(&left->addresses[chosen]) == address_is_v4(&dial->current))
        chosen++;
    if (chosen == left->count)
        chosen = 0;
    dial->current = left->addresses[chosen];
    left->count--;
    memmove(left->addresses + chosen, left->addresses + chosen + 1,
            (left->count - chosen) * sizeof(*left->addresses));
}

/* Gives 0 or an errno. */
static int begin_connecting(struct dial *dial)
{
    struct sockaddr_storage address;
    socklen_t size = address_to_socket(&dial->current,
                                       dial->proxy ? dial->proxy->port : dial->to->port, &address);
    int fd = socket(address.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    struct error err;

    dial->watch.fd = fd;
    if (!dial->proxy)
        address_format(&dial->current, dial->address);
    if (fd < 0 || (connect(fd, (struct sockaddr *)&address, size) < 0 && errno != EINPROGRESS))
        return errno;
    return reactor_watch(dial->gateway->reactor, &dial->watch, EPOLLIN | EPOLLOUT, &err) < 0
               ? err.errnum
               : 0;
}

static void try_next(struct dial *dial, int last_errno)
{
    while (dial->candidates.count) {
        reactor_close(dial->gateway->reactor, &dial->watch);
        take_candidate(dial, last_errno != 0);
        last_errno = begin_connecting(dial);
        if (!last_errno) {
            reactor_arm(dial->gateway->reactor, &dial->timer,
                        dial->candidates.count ? ATTEMPT_MS : LAST_ATTEMPT_MS);
            return;
        }
    }
    fail(dial, dial->proxy ? "connecting to the upstream proxy failed" : "connecting to it failed",
         strerrordesc_np(last_errno));
}

static void on_timeout(void *data)
{
    struct dial *dial = data;

    if (dial->lookup)
        fail(dial, "its address is unknown", "the lookup timed out");
    else if (dial->asked_proxy)
        fail(dial, "the upstream proxy failed", "it did not answer in time");
    else
        try_next(dial, ETIMEDOUT);
}

static void look_up(struct dial *dial, const struct host *host, bool searched, resolver_fn *done)
{
    struct resolver_question question = {dial->sandbox, host, searched};

    dial->lookup = resolver_start(dial->gateway->resolver, &question, done, dial);
    reactor_arm(dial->gateway->reactor, &dial->timer, LOOKUP_MS);
}

/* The proxy is the operator's own choice, so no policy applies to its address. */
static void on_proxy_resolved(void *data, const struct resolver_answer *answer)
{
    struct dial *dial = data;

    dial->lookup = NULL;
    dial->candidates = *answer;
    if (answer->count)
        try_next(dial, 0);
    else
        fail(dial, "the upstream proxy's address is unknown", answer->failure);
}

static void try_next_target(struct dial *dial)
{
    reactor_close(dial->gateway->reactor, &dial->watch);
    dial->asked_proxy = false;
    dial->target = host_from_address(&dial->targets.addresses[dial->targets_tried++]);
    address_format(&dial->target.address, dial->address);
    look_up(dial, &dial->proxy->host, true, on_proxy_resolved);
}

static void on_resolved(void *data, const struct resolver_answer *answer)
{
    struct dial *dial = data;
    const struct destination *to = dial->to;
    struct error refusal;

    dial->lookup = NULL;
    dial->candidates = *answer;
    if (!answer->count) {
        fail(dial,
             dial->proxy ? "its address is unknown, and gateway.proxy_resolves is off"
                         : "its address is unknown",
             answer->failure);
    } else if (upstream_filter(dial->gateway->upstream, to, &dial->candidates, &refusal) < 0) {
        finish(dial, &refusal);
    } else if (dial->proxy) {
        dial->targets = dial->candidates;
        try_next_target(dial);
    } else {
        try_next(dial, 0);
    }
}

static void begin(void *data)
{
    struct dial *dial = data;
    const struct host *host = &dial->to->host;

    dial->timer.fire = on_timeout;
    if (host->is_address)
        on_resolved(dial, &(struct resolver_answer){.addresses = {host->address}, .count = 1});
    else if (dial->proxy && dial->proxy->resolves)
        look_up(dial, &dial->proxy->host, true, on_proxy_resolved);
    else
        look_up(dial, host, destination_is_listed_by_name(dial->to), on_resolved);
}

struct dial *dial_start(const struct sandbox_egress *sandbox, const struct destination *to,
                        char address[ADDRESS_TEXT_SIZE], dial_fn *done, void *data)
{
    struct dial *dial = NEW(struct dial);

    *dial = (struct dial){sandbox, sandbox->gateway, to, .done = done, data, .target = to->host};
    dial->address = address;
    dial->proxy = upstream_proxy_for(dial->gateway->upstream, &to->host, to->port);
    dial->watch = (struct reactor_watch){.fd = -1, .ready = on_ready, .data = dial};
    dial->timer = (struct reactor_timer){.fire = begin, .data = dial};
    reactor_arm(dial->gateway->reactor, &dial->timer, 0);
    return dial;
}
