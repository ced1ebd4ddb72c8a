#include "alcove/http/handler/websocket.h"

#include <poll.h>
#include <string.h>
#include <strings.h>
#include <wslay/wslay.h>

#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/crypto/weak_hash.h"
#include "alcove/http/handler/origin.h"
#include "http/handler/exchange.h"
#include "http/handler/upgrade.h"

#define KEY_LENGTH 24
#define KEY_SUFFIX "258EAFA5-E914-47DA-95CA-C5AB0DC85B11" /* RFC 6455, 1.3 */
#define CHUNK_BYTES (64U << 10)
#define MOST_QUEUED 64 /* messages, such as pongs, for a client who doesn't read */
#define CONFIRM_MS 1000
#define QUIET_TICK_MS 3000
#define RETRY_MS 20 /* while the peer takes no input */
#define PING_MS 25000
#define CLOSING_MS 10000

struct websocket {
    const struct websocket_peer *peer;
    wslay_event_context_ptr frames;
    struct upgrade client;
    size_t allowance; /* what may still be read in this round, so that output gets its turn */
    struct buf input; /* that the peer has not taken */
    int64_t confirmed_at, ping_at, idle_timeout_ms;
    int64_t closing_until; /* 0 until the end has begun */
    uint16_t close_code;
    char close_reason[sizeof(((struct error *)NULL)->code)];
    char chunk[CHUNK_BYTES];
};

bool websocket_is_wanted(const struct request *request)
{
    AUTO_FREE char *upgrade = request_copy_header(request, "Upgrade");
    const char *connection = request_header(request, "Connection");

    return upgrade && strcasecmp(upgrade, "websocket") == 0 && connection &&
           strcasestr(connection, "upgrade") && request_length(request) == 0;
}

int websocket_check(const struct request *request, struct error *err)
{
    AUTO_FREE char *key = request_copy_header(request, "Sec-WebSocket-Key");
    AUTO_FREE char *version = request_copy_header(request, "Sec-WebSocket-Version");

    if (!websocket_is_wanted(request) || !key || strlen(key) != KEY_LENGTH ||
        !text_equal(version, "13"))
        return error_set(err, ERROR_INVALID, "websocket_required",
                         "open this address as a WebSocket, version 13; a reverse proxy must pass "
                         "the headers Upgrade and Connection on");
    return origin_check(request, err);
}

static bool accept_client(const struct request *request, const struct upgrade *client)
{
    AUTO_FREE char *key =
        mem_printf("%.*s" KEY_SUFFIX, KEY_LENGTH, request_header(request, "Sec-WebSocket-Key"));
    AUTO_FREE char *digest = weak_hash_sha1(key);
    AUTO_FREE char *line = digest ? mem_printf("Sec-WebSocket-Accept: %s\r\n", digest) : NULL;

    return line && upgrade_accept(client, line);
}

static void queue(struct websocket *self, uint8_t opcode, const void *bytes, size_t length)
{
    /* This fails only once the connection is closing. */
    wslay_event_queue_msg(self->frames, &(struct wslay_event_msg){opcode, bytes, length});
}

/* Takes over the last message, which may be NULL. */
static void begin_closing(struct websocket *self, json_t *last, uint16_t code, const char *reason)
{
    AUTO_FREE char *text = last ? doc_print(last) : NULL;

    json_decref(last);
    if (self->closing_until)
        return;
    if (text)
        queue(self, WSLAY_TEXT_FRAME, text, strlen(text));
    buf_consume(&self->input, self->input.length);
    self->closing_until = clock_mono_ms() + CLOSING_MS;
    self->close_code = code;
    TEXT_COPY(self->close_reason, reason);
}

static void fail(struct websocket *self, struct error *err)
{
    json_t *last = NULL;

    error_sanitize(err);
    if (self->peer->on_text)
        last =
            json_pack("{s:s, s:s, s:s}", "type", "error", "code", err->code, "detail", err->detail);
    begin_closing(self, last,
                  err->kind >= ERROR_INTERNAL ? WSLAY_CODE_INTERNAL_SERVER_ERROR
                                              : WSLAY_CODE_POLICY_VIOLATION,
                  err->code);
}

static ssize_t note_result(wslay_event_context_ptr frames, ssize_t result)
{
    if (result > 0)
        return result;
    wslay_event_set_error(frames, result < 0 && (errno == EAGAIN || errno == EINTR)
                                      ? WSLAY_ERR_WOULDBLOCK
                                      : WSLAY_ERR_CALLBACK_FAILURE);
    return -1;
}

static ssize_t receive_bytes(wslay_event_context_ptr frames, uint8_t *bytes, size_t size, int flags,
                             void *context)
{
    struct websocket *self = context;
    ssize_t got = -1;

    (void)flags;
    errno = EAGAIN;
    if (self->allowance)
        got =
            upgrade_receive(&self->client, bytes, size < self->allowance ? size : self->allowance);
    self->allowance -= got > 0 ? (size_t)got : 0;
    return note_result(frames, got);
}

static ssize_t send_bytes(wslay_event_context_ptr frames, const uint8_t *bytes, size_t length,
                          int flags, void *context)
{
    const struct websocket *self = context;

    return note_result(frames, upgrade_send(&self->client, bytes, length, flags & WSLAY_MSG_MORE));
}

static int on_text(const struct websocket_peer *peer, const char *text, size_t length,
                   struct error *err)
{
    AUTO_JSON json_t *message = NULL;

    if (!peer->on_text || length == 0 || length > ROUTE_OPEN_BODY_LIMIT)
        return error_set(err, ERROR_INVALID, "invalid_message", "send input as binary messages");
    message = doc_parse(text, length, err);
    if (!message)
        return error_wrap(err, "input goes in binary messages, and a text message is JSON");
    return peer->on_text(peer->context, message, err);
}

static void take_message(wslay_event_context_ptr frames,
                         const struct wslay_event_on_msg_recv_arg *message, void *context)
{
    struct websocket *self = context;
    struct error err = {0};

    (void)frames;
    if (self->closing_until)
        return;
    if (message->opcode == WSLAY_BINARY_FRAME && message->msg_length)
        buf_append(&self->input, message->msg, message->msg_length);
    else if (message->opcode == WSLAY_TEXT_FRAME &&
             on_text(self->peer, (const char *)message->msg, message->msg_length, &err) < 0)
        fail(self, &err);
}

static void confirm(struct websocket *self)
{
    struct error err = {0};

    if (self->closing_until || clock_mono_ms() < self->confirmed_at + CONFIRM_MS)
        return;
    self->confirmed_at = clock_mono_ms();
    if (self->peer->confirm(self->peer->context, &err) < 0)
        fail(self, &err);
}

static void pass_input(struct websocket *self)
{
    struct error err = {0};
    ssize_t taken;

    if (self->input.length == 0)
        return;
    taken = self->peer->write(self->peer->context, self->input.data, self->input.length, &err);
    if (taken < 0)
        fail(self, &err);
    else
        buf_consume(&self->input, (size_t)taken);
}

static bool has_room(const struct websocket *self)
{
    return !self->closing_until && !wslay_event_want_write(self->frames);
}

static void pass_output(struct websocket *self)
{
    const struct websocket_peer *peer = self->peer;
    ssize_t got = peer->read(peer->context, self->chunk, sizeof(self->chunk));

    if (got > 0)
        queue(self, WSLAY_BINARY_FRAME, self->chunk, (size_t)got);
    else if (got < 0)
        begin_closing(self, peer->last_text ? peer->last_text(peer->context) : NULL,
                      WSLAY_CODE_NORMAL_CLOSURE, "");
}

/* The library sends control frames first, so the close is queued only after all else has gone. */
static bool flush(struct websocket *self)
{
    if (!self->closing_until && clock_mono_ms() >= self->ping_at) {
        self->ping_at = clock_mono_ms() + PING_MS;
        queue(self, WSLAY_PING, NULL, 0);
    }
    if (wslay_event_send(self->frames) < 0)
        return false;
    if (self->closing_until && !wslay_event_want_write(self->frames))
        wslay_event_queue_close(self->frames, self->close_code, (uint8_t *)self->close_reason,
                                strlen(self->close_reason));
    return wslay_event_send(self->frames) == 0;
}

/*
 * A slow client may have much output to read before it comes to a normal close. Were the socket
 * closed by then, its answer to a ping would reset the connection, and the rest would be lost.
 */
static bool has_waited_enough(const struct websocket *self)
{
    return self->closing_until && clock_mono_ms() >= self->closing_until &&
           (self->close_code != WSLAY_CODE_NORMAL_CLOSURE ||
            upgrade_quiet_ms(&self->client) >= self->idle_timeout_ms);
}

/* False when the connection is over. */
static bool step(struct websocket *self)
{
    bool reads = wslay_event_want_read(self->frames), writes = wslay_event_want_write(self->frames);
    bool listens = reads && self->input.length == 0 &&
                   wslay_event_get_queued_msg_count(self->frames) < MOST_QUEUED;
    struct pollfd watched[] = {
        {self->client.socket, (short)((listens ? POLLIN : POLLRDHUP) | (writes ? POLLOUT : 0)), 0},
        {has_room(self) ? self->peer->fd : -1, POLLIN, 0}};

    if ((!reads && !writes) || has_waited_enough(self))
        return false;
    upgrade_poll(&self->client, watched, COUNT_OF(watched),
                 self->input.length ? RETRY_MS : QUIET_TICK_MS);
    if (watched[0].revents & (POLLERR | POLLRDHUP) || (!listens && watched[0].revents & POLLHUP))
        return false;
    confirm(self);
    self->allowance = CHUNK_BYTES;
    if (watched[0].revents & (POLLIN | POLLHUP) && wslay_event_recv(self->frames) < 0)
        return false;
    if (watched[1].revents && has_room(self))
        pass_output(self);
    pass_input(self);
    return flush(self);
}

int websocket_serve(struct request *request, const struct websocket_peer *peer)
{
    static const struct wslay_event_callbacks callbacks = {.recv_callback = receive_bytes,
                                                           .send_callback = send_bytes,
                                                           .on_msg_recv_callback = take_message};
    AUTO_FREE struct websocket *self = NEW(struct websocket);

    self->peer = peer;
    self->client = upgrade_begin(request);
    /* A round begins with none, and ends at most one long message. */
    self->input = (struct buf){.limit = WEBSOCKET_MAX_MESSAGE + 2 * CHUNK_BYTES, .secret = true};
    self->idle_timeout_ms = request->exchange->idle_timeout_s * INT64_C(1000);
    self->confirmed_at = clock_mono_ms();
    self->ping_at = self->confirmed_at + PING_MS;
    if (!accept_client(request, &self->client) ||
        wslay_event_context_server_init(&self->frames, &callbacks, self) < 0)
        return 0;
    wslay_event_config_set_max_recv_msg_length(self->frames, WEBSOCKET_MAX_MESSAGE);
    while (step(self))
        continue;
    wslay_event_context_free(self->frames);
    buf_release(&self->input);
    upgrade_end(&self->client);
    return 0;
}
