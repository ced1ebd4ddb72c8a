#include "http/preview/proxy.h"

#include <poll.h>
#include <stdio.h>
#include <string.h>

#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/http/handler/websocket.h"
#include "http/handler/exchange.h"
#include "http/handler/upgrade.h"
#include "http/preview/proxy_head.h"
#include "http/preview/proxy_response.h"
#include "http/preview/proxy_tunnel.h"

#define QUIET_TICK_MS 3000

struct proxy {
    struct request *request;
    struct preview preview;
    struct proxy_origins origins;
    bool upgrade, chunked;
    bool stopped_reading; /* the server takes no more of the request, and may have answered it */
    struct proxy_response response;
    size_t passed; /* of the response's `body` */
    struct buf headers;
    char piece[PROXY_RESPONSE_MAX_PIECE];
};

static int pass_response(struct request *request, struct error *err);

static const struct route preview_route = {"ANY", "a preview", .open = true, .any_body = true,
                                           .handler = pass_response};

static int await_server(struct proxy *proxy, short events, struct error *err)
{
    struct pollfd watched[] = {{proxy->preview.connection.socket, events, 0},
                               {request_socket(proxy->request), POLLRDHUP, 0}};
    int64_t deadline = clock_mono_ms() + PROXY_SILENCE_S * INT64_C(1000);

    while (poll(watched, COUNT_OF(watched), QUIET_TICK_MS) <= 0) {
        if (preview_confirm(&proxy->preview, err) < 0)
            return -1;
        if (clock_mono_ms() >= deadline)
            return error_set(err, ERROR_UPSTREAM, "preview_failed",
                             "the server in the sandbox was silent for %d s", PROXY_SILENCE_S);
    }
    if (!watched[0].revents)
        return error_set(err, ERROR_INVALID, "client_gone", "the client has closed its connection");
    return 0;
}

static int send_all(struct proxy *proxy, const char *bytes, size_t length, int flags,
                    struct error *err)
{
    while (length > 0 && !proxy->stopped_reading) {
        ssize_t sent = send(proxy->preview.connection.socket, bytes, length,
                            flags | MSG_DONTWAIT | MSG_NOSIGNAL);

        if (sent >= 0) {
            bytes += sent;
            length -= (size_t)sent;
        } else if (errno != EAGAIN) {
            proxy->stopped_reading = true;
        } else if (await_server(proxy, POLLOUT, err) < 0) {
            return -1;
        }
    }
    return 0;
}

/* An empty piece ends a chunked body. */
static int pass_body(void *context, const void *bytes, size_t length, struct error *err)
{
    struct proxy *proxy = context;
    char size[24];

    if (preview_confirm(&proxy->preview, err) < 0)
        return -1;
    if (!proxy->chunked)
        return send_all(proxy, bytes, length, 0, err);
    snprintf(size, sizeof(size), "%zx\r\n", length);
    if (send_all(proxy, size, strlen(size), MSG_MORE, err) < 0 ||
        send_all(proxy, bytes, length, MSG_MORE, err) < 0)
        return -1;
    return send_all(proxy, "\r\n", 2, 0, err);
}

static int read_piece(struct proxy *proxy, struct error *err)
{
    ssize_t got;

    while ((got = recv(proxy->preview.connection.socket, proxy->piece, sizeof(proxy->piece),
                       MSG_DONTWAIT)) < 0 &&
           errno == EAGAIN)
        if (await_server(proxy, POLLIN, err) < 0)
            return -1;
    if (got < 0)
        return error_set(err, ERROR_UPSTREAM, "preview_failed",
                         "the server in the sandbox broke the connection off");
    if (preview_confirm(&proxy->preview, err) < 0)
        return -1;
    return proxy_response_feed(&proxy->response, proxy->piece, (size_t)got, err);
}

static ssize_t read_body(void *context, void *bytes, size_t size, struct error *err)
{
    struct proxy *proxy = context;
    struct buf *body = &proxy->response.body;

    while (proxy->passed == body->length && !proxy->response.is_complete) {
        buf_consume(body, body->length);
        proxy->passed = 0;
        if (read_piece(proxy, err) < 0)
            return -1;
    }
    if (size > body->length - proxy->passed)
        size = body->length - proxy->passed;
    memcpy(bytes, buf_text(body) + proxy->passed, size);
    proxy->passed += size;
    return (ssize_t)size;
}

static int pass_websocket(struct proxy *proxy, struct error *err)
{
    const char *name = buf_text(&proxy->headers), *end = name + proxy->headers.length;
    AUTO_BUF struct buf lines = BUF_INIT(2 * proxy->headers.limit);
    struct upgrade client;

    if (!proxy->upgrade)
        return error_set(err, ERROR_UPSTREAM, "preview_failed",
                         "the server in the sandbox switched protocols unasked");
    for (const char *value; name < end; name = strchr(value, '\0') + 1) {
        value = strchr(name, '\0') + 1;
        buf_printf(&lines, "%s: %s\r\n", name, value);
    }
    client = upgrade_begin(proxy->request);
    if (upgrade_accept(&client, buf_text(&lines)))
        proxy_tunnel_run(&client, &proxy->preview, &proxy->response.body);
    port_connection_end(&proxy->preview.connection);
    upgrade_end(&client);
    return 0;
}

static int filter_response(struct proxy *proxy, struct error *err)
{
    AUTO_BROWSER_POLICY struct browser_policy policy = {0};

    if (browser_policy_load(proxy->request, proxy->preview.entry.conversation, &policy, err) < 0)
        return -1;
    return proxy_head_filter_response(proxy->response.head, &proxy->origins, &policy,
                                      &proxy->headers, err);
}

static int pass_response(struct request *request, struct error *err)
{
    struct exchange *exchange = request->exchange;
    struct proxy *proxy = request_received(request);

    if (pass_body(proxy, "", 0, err) < 0)
        return -1;
    while (!proxy->response.head)
        if (read_piece(proxy, err) < 0)
            return -1;
    if (filter_response(proxy, err) < 0)
        return -1;
    if (proxy->response.head->status == MHD_HTTP_SWITCHING_PROTOCOLS)
        return pass_websocket(proxy, err);
    exchange->status = proxy->response.head->status;
    exchange->length = proxy->response.head->length;
    /* Or a 304 would be announced as chunked, and some clients would wait for the chunks. */
    if (exchange->length < 0 && !http_head_status_has_body(proxy->response.head))
        exchange->length = 0;
    exchange->foreign_headers = &proxy->headers;
    return 0;
}

static void release(void *context)
{
    struct proxy *proxy = context;

    port_connection_end(&proxy->preview.connection);
    proxy_head_release_origins(&proxy->origins);
    proxy_response_release(&proxy->response);
    buf_release(&proxy->headers);
    free(proxy);
}

int proxy_open(struct request *request, const struct preview_name *name, struct error *err)
{
    AUTO_FREE char *token = request_copy_header(request, "E2B-Traffic-Access-Token");
    AUTO_BUF struct buf head = BUF_INIT(PROXY_HEAD_MAX);
    struct exchange *exchange = request->exchange;
    struct proxy *proxy = NEW(struct proxy);

    proxy->request = request;
    proxy->upgrade = websocket_is_wanted(request);
    proxy->chunked = request_length(request) < 0;
    proxy->headers = BUF_INIT(PROXY_RESPONSE_MAX_HEADERS + BROWSER_POLICY_MAX_HEADERS);
    proxy_response_init(&proxy->response, text_equal(exchange->method, "HEAD"));
    proxy_head_find_origins(request, name->port, &proxy->origins);

    request->route = &preview_route;
    request_receive(request, (struct request_sink){proxy, pass_body, NULL});
    exchange->source = (struct reply_source){proxy, read_body, release};
    exchange->is_preview = true;
    if (proxy_head_write_request(request, &proxy->origins, proxy->upgrade, &head, err) < 0 ||
        preview_begin(request->service, name, token, &proxy->preview, err) < 0)
        return -1;
    return send_all(proxy, head.data, head.length, 0, err);
}

bool proxy_is_preview(const struct request *request, struct preview_name *name)
{
    AUTO_FREE char *host = request_copy_header(request, "Host");

    return preview_address_parse(request->service, host, name);
}
