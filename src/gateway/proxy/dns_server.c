#include <netinet/in.h>

#include "alcove/base/mem.h"
#include "gateway/dns/dns.h"
#include "gateway/loop/stream.h"
#include "gateway/proxy/gateway_state.h"

#define MAX_QUERY 4096
#define QUERIES_PER_TURN 32
#define CLIENT_MS 10000
#define PREFIX 2 /* over TCP, each message's length comes first */

struct dns_client {
    struct sandbox_egress *sandbox;
    struct stream stream;
    struct reactor_timer expiry;
    struct queue_item item;
    uint8_t query[PREFIX + MAX_QUERY];
    size_t length;
    LIST_ENTRY(dns_client) link;
};

/*
 * Every allowed name gets an IPv4 address and nothing else, even one that has only IPv6 outside:
 * the gateway makes the real connection.
 */
static size_t answer(struct sandbox_egress *sandbox, const uint8_t *message, size_t length,
                     uint8_t reply[DNS_MAX_MESSAGE])
{
    struct address address = address_from_v4(INADDR_LOOPBACK);
    struct dns_query query;
    struct error why;

    if (!dns_parse(message, length, &query))
        return 0;
    if (query.code != DNS_OK)
        return dns_reply(&query, query.code, NULL, reply);
    if (host_is_localhost(query.host.text))
        return dns_reply(&query, DNS_OK, query.type == DNS_TYPE_A ? &address : NULL, reply);
    if (host_is_below(query.host.text, "arpa") && !host_is_below(query.host.text, "home.arpa"))
        return dns_reply(&query, DNS_NO_SUCH_NAME, NULL, reply); /* a reverse lookup */
    if (sandbox_egress_check(sandbox, &query.host, 0, &why) < 0) {
        if (query.type != DNS_TYPE_AAAA) /* which comes paired with one for A */
            sandbox_egress_refuse(sandbox, &query.host, 0, &why);
        else
            denials_add(&sandbox->denials, why.code, why.detail);
        return dns_reply(&query, DNS_NO_SUCH_NAME, NULL, reply);
    }
    if (query.type != DNS_TYPE_A)
        return dns_reply(&query, DNS_OK, NULL, reply);
    address = fake_ip_assign(&sandbox->names, query.host.text);
    return dns_reply(&query, DNS_OK, &address, reply);
}

bool dns_server_answer_datagrams(struct sandbox_egress *sandbox)
{
    for (int i = 0; i < QUERIES_PER_TURN; i++) {
        uint8_t query[MAX_QUERY];
        uint8_t reply[DNS_MAX_MESSAGE];
        struct sockaddr_in from;
        socklen_t size = sizeof(from);
        ssize_t got = recvfrom(sandbox->resolver.fd, query, sizeof(query), 0, &from, &size);
        size_t length;

        if (got < 0)
            return false;
        length = answer(sandbox, query, (size_t)got, reply);
        if (length)
            sendto(sandbox->resolver.fd, reply, length, 0, &from, size);
    }
    return true;
}

static void end_client(struct dns_client *client, bool reset)
{
    struct reactor *reactor = client->sandbox->gateway->reactor;

    stream_close(&client->stream, reactor, reset);
    reactor_disarm(reactor, &client->expiry);
    queue_remove(&client->item);
    LIST_REMOVE(client, link);
    sandbox_egress_count(client->sandbox, -1);
    free(client);
}

static void on_expiry(void *data)
{
    end_client(data, true);
}

/* Gives 1 if it got further, 0 if it must wait, and -1 when the client is finished. */
static int step(struct dns_client *client)
{
    size_t declared = (size_t)(client->query[0] << 8 | client->query[1]);
    size_t wanted = PREFIX + (client->length < PREFIX ? 0 : declared);
    uint8_t reply[PREFIX + DNS_MAX_MESSAGE];
    size_t length;

    if (!stream_flush(&client->stream))
        return client->stream.broken ? -1 : 0;
    if (wanted > sizeof(client->query))
        return -1;
    if (client->length < wanted) {
        length = stream_read(&client->stream, (char *)client->query + client->length,
                             wanted - client->length);
        client->length += length;
        return client->stream.ended ? -1 : length > 0;
    }
    length = answer(client->sandbox, client->query + PREFIX, declared, reply + PREFIX);
    if (!length)
        return -1;
    reply[0] = (uint8_t)(length >> 8);
    reply[1] = (uint8_t)length;
    stream_send(&client->stream, (char *)reply, PREFIX + length);
    client->length = 0;
    return 1;
}

static void on_ready(void *data)
{
    struct dns_client *client = data;
    int status = 1;

    for (int i = 0; i < QUERIES_PER_TURN && status > 0; i++)
        status = step(client);
    if (status < 0)
        end_client(client, false);
    else if (status > 0)
        queue_add(&client->item);
}

void dns_server_serve(struct sandbox_egress *sandbox, int fd)
{
    struct dns_client *client = NEW(struct dns_client);
    struct error err;

    client->sandbox = sandbox;
    client->stream = stream_new(queue_add, &client->item);
    client->expiry = (struct reactor_timer){.fire = on_expiry, .data = client};
    client->item = (struct queue_item){.queue = &sandbox->queue, .run = on_ready, .data = client};
    LIST_INSERT_HEAD(&sandbox->dns_clients, client, link);
    sandbox_egress_count(sandbox, 1);
    reactor_arm(sandbox->gateway->reactor, &client->expiry, CLIENT_MS);
    if (stream_open(&client->stream, sandbox->gateway->reactor, fd, &err) < 0)
        end_client(client, true);
}

void dns_server_reset_all(struct sandbox_egress *sandbox)
{
    while (!LIST_EMPTY(&sandbox->dns_clients))
        end_client(LIST_FIRST(&sandbox->dns_clients), true);
}
