/*
 * Most hosts:        DIALING, RELAYING. The server is called at once, since it may speak first.
 * An inspected host: DETECTING_TLS, [ACCEPTING_TLS,] FIRST_REQUEST, DIALING, [CONNECTING_TLS,]
 *                    RELAYING. The server gets nothing until a request has passed.
 * A refusal that an HTTP client can be told leads from any of these to SENDING_ERROR.
 */
#include <openssl/ssl.h>
#include <string.h>

#include "alcove/base/clock.h"
#include "alcove/base/mem.h"
#include "alcove/gateway/inspect/ca.h"
#include "alcove/gateway/inspect/http_head.h"
#include "gateway/inspect/tls_sni.h"
#include "gateway/proxy/dial.h"
#include "gateway/proxy/gateway_state.h"
#include "gateway/proxy/relay.h"
#include "gateway/rules/history.h"

#define STEPS_PER_TURN 8
#define SETUP_MS 30000 /* for a first request, and for a handshake */
#define SEND_ERROR_MS 2000
#define SERVER_IDLE_S 120

enum phase {
    DETECTING_TLS,
    ACCEPTING_TLS,
    FIRST_REQUEST,
    DIALING,
    CONNECTING_TLS,
    RELAYING,
    SENDING_ERROR,
};

/* What a step gives. */
enum {
    FAILED = -1,
    WAITING = 0,
    FURTHER = 1,
    OVER = 2
};

struct connection {
    struct sandbox_egress *sandbox;
    struct gateway *gateway;
    struct destination to;
    struct history history;
    enum phase phase;
    struct relay relay;
    struct dial *dial;
    struct reactor_timer deadline;
    struct queue_item item;
    char address[ADDRESS_TEXT_SIZE];
    int64_t started_ms;
    bool reported;
    LIST_ENTRY(connection) link;
};

/* Comes before the client is told, so that its run cannot end without the notice. */
static void report(struct connection *connection, const struct error *failure)
{
    int64_t duration_ms = clock_mono_ms() - connection->started_ms;

    if (connection->reported)
        return;
    connection->reported = true;
    if (failure)
        denials_add(&connection->sandbox->denials, failure->code, failure->detail);
    sandbox_egress_log(connection->sandbox,
                       &(struct gateway_record){.host = connection->to.host.text,
                                                .port = connection->to.port,
                                                .address = connection->address,
                                                .duration_ms = duration_ms,
                                                .bytes_sent = connection->relay.server.sent,
                                                .bytes_received = connection->relay.server.received,
                                                .failure = failure});
}

static void end(struct connection *connection, bool reset)
{
    struct reactor *reactor = connection->gateway->reactor;

    report(connection, NULL);
    dial_cancel(connection->dial);
    stream_close(&connection->relay.server, reactor, reset);
    stream_close(&connection->relay.client, reactor, reset);
    protocol_filter_free(connection->relay.filter);
    history_release(&connection->history);
    reactor_disarm(reactor, &connection->deadline);
    queue_remove(&connection->item);
    LIST_REMOVE(connection, link);
    sandbox_egress_count(connection->sandbox, -1);
    free(connection);
}

/* A limit of 0 is none. */
static int enter(struct connection *connection, enum phase phase, int64_t limit_ms)
{
    connection->phase = phase;
    if (limit_ms)
        reactor_arm(connection->gateway->reactor, &connection->deadline, limit_ms);
    else
        reactor_disarm(connection->gateway->reactor, &connection->deadline);
    return FURTHER;
}

static void fail(struct connection *connection, const struct error *why)
{
    struct relay *relay = &connection->relay;

    report(connection, why);
    if (!relay->filter || !protocol_filter_can_answer(relay->filter)) {
        end(connection, true);
        return;
    }
    stream_close(&relay->server, connection->gateway->reactor, true);
    buf_printf(&relay->client.unsent,
               "HTTP/1.1 %s\r\nContent-Type: text/plain; charset=utf-8\r\nContent-Length: %zu\r\n"
               "Connection: close\r\n\r\n%s\n",
               why->kind == ERROR_FORBIDDEN ? "403 Forbidden" : "502 Bad Gateway",
               strlen(why->detail) + 1, why->detail);
    enter(connection, SENDING_ERROR, SEND_ERROR_MS);
    queue_add(&connection->item);
}

/* Reads on for a while, since a client that is still sending would miss the answer otherwise. */
static int send_error(struct connection *connection)
{
    struct stream *client = &connection->relay.client;
    struct relay_buffer *buffer = connection->gateway->buffer;
    size_t ignored = stream_read(client, buffer->bytes, sizeof(buffer->bytes));

    if (stream_flush(client))
        stream_shut(client);
    if (client->ended && client->shut)
        return OVER;
    return ignored ? FURTHER : WAITING;
}

static int take_server(struct connection *connection, int fd, struct error *err)
{
    struct stream *server = &connection->relay.server;

    if (stream_open(server, connection->gateway->reactor, fd, err) < 0)
        return FAILED;
    stream_keep_alive(server, SERVER_IDLE_S); /* the client's own end at the gateway */
    if (!connection->to.encrypted)
        return enter(connection, RELAYING, 0);
    server->tls = ca_connect(connection->gateway->ca, &connection->to.host, fd, err);
    return server->tls ? enter(connection, CONNECTING_TLS, SETUP_MS) : FAILED;
}

static void on_dialed(void *data, int fd, const struct error *failure)
{
    struct connection *connection = data;
    struct error err;

    connection->dial = NULL;
    /* The new socket's first event takes it from here. */
    if (failure || take_server(connection, fd, &err) == FAILED)
        fail(connection, failure ? failure : &err);
}

static int begin_dialing(struct connection *connection)
{
    connection->dial = dial_start(connection->sandbox, &connection->to, connection->address,
                                  on_dialed, connection);
    return enter(connection, DIALING, 0);
}

static int await_first_request(struct connection *connection)
{
    connection->relay.filter = protocol_filter_new(&connection->to);
    return enter(connection, FIRST_REQUEST, SETUP_MS);
}

static int detect_tls(struct connection *connection, struct error *err)
{
    struct stream *client = &connection->relay.client;
    char first;

    if (!stream_note_read(client, recv(client->watch.fd, &first, 1, MSG_PEEK)))
        return client->ended ? OVER : WAITING;
    if (first != TLS_SNI_RECORD_HANDSHAKE)
        return await_first_request(connection);
    connection->to.encrypted = true;
    connection->to.proxy_headers = NULL;
    client->tls = ca_accept(connection->gateway->ca, &connection->to.host, client->watch.fd, err);
    return client->tls ? enter(connection, ACCEPTING_TLS, SETUP_MS) : FAILED;
}

/* The client's server name goes no further: the real server is given the checked host's. */
static int accept_tls(struct connection *connection, struct error *err)
{
    const struct destination *to = &connection->to;
    struct stream *client = &connection->relay.client;
    int status = stream_handshake(client);
    const char *asked = SSL_get_servername(client->tls, TLSEXT_NAMETYPE_host_name);
    struct host host;

    if (asked && host_parse(asked, strlen(asked), &host) &&
        destination_check_mention(to, &host, to->port, err) < 0)
        return FAILED;
    if (status < 0)
        return destination_fail(err,
                                "%s %s, so the gateway answers its TLS, and the "
                                "client gave up (%s). It must trust the certificates in "
                                "$SSL_CERT_FILE.",
                                to->label, to->inspected_because, ca_failure(client->tls));
    return status ? await_first_request(connection) : WAITING;
}

static int read_first_request(struct connection *connection, struct error *err)
{
    struct relay *relay = &connection->relay;
    int status = relay_upload(relay, connection->gateway->buffer, err);

    if (status != FAILED && relay->server.unsent.length)
        return begin_dialing(connection);
    return status == WAITING && relay->client.ended ? OVER : status;
}

static int connect_tls(struct connection *connection, struct error *err)
{
    struct stream *server = &connection->relay.server;
    int status = stream_handshake(server);

    if (status < 0)
        return destination_fail(err,
                                "%s is allowed, but TLS with it failed: %s. If a private authority "
                                "signed its certificate, the operator can add that to "
                                "gateway.ca_file.",
                                connection->to.label, ca_failure(server->tls));
    return status ? enter(connection, RELAYING, 0) : WAITING;
}

static int relay_both_ways(struct connection *connection, struct error *err)
{
    struct relay *relay = &connection->relay;
    int up = relay_upload(relay, connection->gateway->buffer, err);
    int down = up == FAILED ? WAITING : relay_download(relay, connection->gateway->buffer);

    if (up == FAILED)
        return FAILED;
    if (relay_is_over(relay))
        return OVER;
    if (up || down)
        return FURTHER;
    /* A client that was reset while its bytes could go nowhere is not waited for. */
    relay->client.broken |= relay->client.watch.failed;
    return relay->client.broken ? OVER : WAITING;
}

static int step(struct connection *connection, struct error *err)
{
    switch (connection->phase) {
    case DETECTING_TLS:
        return detect_tls(connection, err);
    case ACCEPTING_TLS:
        return accept_tls(connection, err);
    case FIRST_REQUEST:
        return read_first_request(connection, err);
    case DIALING:
        return connection->relay.client.watch.failed ? OVER : WAITING;
    case CONNECTING_TLS:
        return connect_tls(connection, err);
    case RELAYING:
        return relay_both_ways(connection, err);
    default:
        return send_error(connection);
    }
}

static void advance(void *data)
{
    struct connection *connection = data;
    struct error err;
    int status = FURTHER;

    for (int i = 0; i < STEPS_PER_TURN && status == FURTHER; i++)
        status = step(connection, &err);
    if (status == FAILED)
        fail(connection, &err);
    else if (status == OVER)
        end(connection, connection->relay.client.broken || connection->relay.server.broken);
    else if (status == FURTHER)
        queue_add(&connection->item);
}

static void on_deadline(void *data)
{
    struct connection *connection = data;
    const struct destination *to = &connection->to;
    struct error err;

    if (connection->phase == CONNECTING_TLS) {
        error_fill(&err, ERROR_UPSTREAM, GATEWAY_FAILED,
                   "%s is allowed, but it did not finish the TLS handshake in time.", to->label);
        fail(connection, &err);
        return;
    }
    if (connection->phase == DETECTING_TLS) {
        http_head_refuse_malformed(to, "the client sent nothing", &err);
        report(connection, &err);
    }
    end(connection, connection->phase == DETECTING_TLS);
}

/* Proxies commonly refuse CONNECT to port 80, and expect the requests themselves. */
static void note_proxy(const struct gateway *gateway, struct destination *to)
{
    const struct upstream_proxy *proxy = upstream_proxy_for(gateway->upstream, &to->host, to->port);

    if (!proxy || to->port != HTTP_PORT || !(proxy->resolves || to->host.is_address))
        return;
    to->proxy_headers = proxy->headers;
    to->proxy_login = proxy->login;
}

void connection_start(struct sandbox_egress *sandbox, int fd, const struct host *host,
                      uint16_t port)
{
    struct connection *connection = NEW(struct connection);
    struct destination *to = &connection->to;
    struct error err;

    connection->sandbox = sandbox;
    connection->gateway = sandbox->gateway;
    connection->relay.client = stream_new(queue_add, &connection->item);
    connection->relay.server = stream_new(queue_add, &connection->item);
    connection->deadline = (struct reactor_timer){.fire = on_deadline, .data = connection};
    connection->item =
        (struct queue_item){.queue = &sandbox->queue, .run = advance, .data = connection};
    connection->started_ms = clock_mono_ms();
    destination_init(to, sandbox->policy, host, port);
    to->history = &connection->history;
    destination_bind(to, &sandbox->credentials);
    note_proxy(sandbox->gateway, to);
    LIST_INSERT_HEAD(&sandbox->connections, connection, link);
    sandbox_egress_count(sandbox, 1);

    if (stream_open(&connection->relay.client, sandbox->gateway->reactor, fd, &err) < 0) {
        fail(connection, &err);
    } else if (to->inspected) {
        enter(connection, DETECTING_TLS, SETUP_MS);
    } else {
        connection->relay.filter = destination_is_filtered(to) ? protocol_filter_new(to) : NULL;
        begin_dialing(connection);
    }
}

void connection_reset_all(struct sandbox_egress *sandbox)
{
    struct connection *connection;
    struct error why;

    while ((connection = LIST_FIRST(&sandbox->connections))) {
        if (sandbox_egress_check(sandbox, &connection->to.host, connection->to.port, &why) < 0)
            report(connection, &why);
        end(connection, true);
    }
}

static int check_again(const struct connection *connection, struct error *err)
{
    const struct destination *to = &connection->to;
    struct address address;

    if (sandbox_egress_check(connection->sandbox, &to->host, to->port, err) < 0)
        return -1;
    if (address_parse(connection->address, strlen(connection->address), &address) &&
        upstream_check(connection->gateway->upstream, to, &address, err) < 0)
        return -1;
    if (!to->inspected && egress_http_inspects(to->policy, &to->host, to->port))
        return egress_refuse(err, "Its requests must be checked, which takes a new connection.");
    return history_check(to, err);
}

void connection_reset_refused(struct sandbox_egress *sandbox)
{
    for (struct connection *at = LIST_FIRST(&sandbox->connections), *next; at; at = next) {
        struct error cause, why;

        next = LIST_NEXT(at, link);
        at->to.policy = sandbox->policy;
        if (at->phase == DIALING) { /* the addresses that it has yet to try passed the old policy */
            dial_cancel(at->dial);
            *at->address = '\0';
            begin_dialing(at);
        }
        if (check_again(at, &cause) == 0)
            continue;
        error_fill(&why, cause.kind, cause.code,
                   "A connection to %s was closed, since the network policy has changed. %s",
                   at->to.label, cause.detail);
        report(at, &why);
        end(at, true);
    }
}

void connection_reset_withdrawn(struct sandbox_egress *sandbox, const struct credentials *old)
{
    for (struct connection *at = LIST_FIRST(&sandbox->connections), *next; at; at = next) {
        struct error why;

        next = LIST_NEXT(at, link);
        if (!at->to.inspected ||
            !credential_any_withdrawn(old, &sandbox->credentials, &at->to.host, at->to.port))
            continue;
        error_fill(&why, ERROR_UPSTREAM, GATEWAY_FAILED,
                   "A connection to %s was closed, since a secret or account for it was changed or "
                   "removed.",
                   at->to.label);
        report(at, &why);
        end(at, true);
    }
}
