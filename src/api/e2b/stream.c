#include "api/e2b/stream.h"

#include <arpa/inet.h>
#include <string.h>

#include "alcove/base/clock.h"
#include "alcove/base/log.h"
#include "alcove/base/mem.h"
#include "api/e2b/connect.h"
#include "api/e2b/dialect.h"

#define CONFIRM_MS 1000
#define KEEPALIVE_MS 15000

struct stream {
    const struct request *request;
    enum stream_form form;
    struct stream_source source;
    json_t *keepalive;
    int64_t confirm_at, keepalive_at;
    struct buf pending;
    size_t sent;
    bool ended;
};

/* Takes over the message. In ASCII, since Python's SDK also splits lines at U+2028. */
static void add(struct stream *stream, json_t *message, char flags)
{
    AUTO_JSON json_t *taken = message;
    AUTO_FREE char *text = json_dumps(taken, JSON_COMPACT | JSON_ENSURE_ASCII);
    uint32_t length = htonl((uint32_t)strlen(text));

    if (stream->form == STREAM_CONNECT) {
        buf_append(&stream->pending, &flags, 1);
        buf_append(&stream->pending, &length, sizeof(length));
    }
    buf_puts(&stream->pending, text);
    if (stream->form == STREAM_LINES)
        buf_puts(&stream->pending, "\n");
    stream->keepalive_at = clock_mono_ms() + KEEPALIVE_MS;
}

static void end(struct stream *stream, const struct error *err)
{
    if (err && err->kind == ERROR_INTERNAL)
        log_error("%s: %s", stream->request->route->pattern, err->detail);
    if (stream->form == STREAM_CONNECT)
        add(stream, json_pack("{s:o*}", "error", err ? dialect_connect_error(err) : NULL),
            CONNECT_END_FLAG);
    else if (err)
        add(stream,
            json_pack("{s:s, s:s, s:o, s:s}", "type", "error", "name", "SandboxError", "value",
                      doc_string(err->detail), "traceback", ""),
            0);
    stream->ended = true;
}

static int confirm(struct stream *stream, struct error *err)
{
    if (clock_mono_ms() < stream->confirm_at)
        return 0;
    stream->confirm_at = clock_mono_ms() + CONFIRM_MS;
    return dialect_confirm(stream->request, err);
}

static void pull(struct stream *stream)
{
    json_t *message = NULL;
    struct error err;
    int status = confirm(stream, &err) < 0
                     ? -1
                     : stream->source.next(stream->source.context, clock_mono_ms() + STREAM_TICK_MS,
                                           &message, &err);

    /* If the sandbox has gone, that is the real cause. */
    if (status < 0)
        dialect_confirm(stream->request, &err);
    if (status <= 0)
        end(stream, status < 0 ? &err : NULL);
    else if (message || clock_mono_ms() >= stream->keepalive_at)
        add(stream, message ? message : json_incref(stream->keepalive), 0);
}

static ssize_t read_stream(void *context, void *bytes, size_t size, struct error *err)
{
    struct stream *stream = context;
    struct buf *pending = &stream->pending;

    if (stream->sent == pending->length) {
        buf_consume(pending, pending->length);
        stream->sent = 0;
    }
    while (!pending->length && !stream->ended) {
        if (request_abandoned(stream->request))
            return error_set(err, ERROR_GONE, "client_left", "the client has left");
        pull(stream);
    }
    if (size > pending->length - stream->sent)
        size = pending->length - stream->sent;
    memcpy(bytes, buf_text(pending) + stream->sent, size);
    stream->sent += size;
    return (ssize_t)size;
}

static void release_stream(void *context)
{
    struct stream *stream = context;

    if (stream->source.release)
        stream->source.release(stream->source.context);
    json_decref(stream->keepalive);
    buf_release(&stream->pending);
    free(stream);
}

static struct stream *open_stream(struct request *request, enum stream_form form, json_t *first)
{
    struct stream *stream = NEW(struct stream);
    struct reply_download download = {
        .media_type = form == STREAM_CONNECT ? "application/connect+json" : "application/x-ndjson",
        .length = REPLY_UNKNOWN_LENGTH};

    *stream = (struct stream){.request = request,
                              .form = form,
                              .confirm_at = clock_mono_ms() + CONFIRM_MS,
                              .keepalive_at = clock_mono_ms() + KEEPALIVE_MS,
                              .pending = BUF_INIT(SIZE_MAX / 4)};
    if (first)
        add(stream, first, 0);
    reply_header(request, "X-Accel-Buffering", "no");
    reply_stream(request, download, (struct reply_source){stream, read_stream, release_stream});
    return stream;
}

int stream_reply(struct request *request, enum stream_form form, json_t *first, json_t *keepalive,
                 struct stream_source source)
{
    struct stream *stream = open_stream(request, form, first);

    stream->keepalive = keepalive;
    stream->source = source;
    return 0;
}

int stream_reply_once(struct request *request, json_t *message, const struct error *err)
{
    end(open_stream(request, STREAM_CONNECT, message), message ? NULL : err);
    return 0;
}
