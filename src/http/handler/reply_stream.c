#include "alcove/http/handler/reply_stream.h"

#include <string.h>
#include <sys/param.h>

#include "alcove/base/log.h"
#include "alcove/base/mem.h"
#include "alcove/http/handler/reply.h"

#define CONFIRM_MS 1000
#define KEEPALIVE_MS 15000

struct reply_stream {
    const struct request *request;
    struct reply_stream_params params;
    int64_t confirm_at, keepalive_at;
    struct buf pending;
    size_t sent; /* of that */
    bool ended;
};

static void add(struct reply_stream *stream, struct reply_stream_message message)
{
    stream->params.format->write(&stream->pending, message);
    stream->keepalive_at = clock_mono_ms() + KEEPALIVE_MS;
}

static void end(struct reply_stream *stream, const struct error *err)
{
    if (err && err->kind == ERROR_INTERNAL)
        log_error("%s: %s", stream->request->route->pattern, err->detail);
    stream->params.format->end(&stream->pending, err);
    stream->ended = true;
}

/* After a failure it always asks, since the loss of access may be the real cause. */
static int confirm(struct reply_stream *stream, bool failed, struct error *err)
{
    const struct reply_stream_params *params = &stream->params;

    if (!params->confirm ||
        (params->format->polls && !failed && clock_mono_ms() < stream->confirm_at))
        return 0;
    stream->confirm_at = clock_mono_ms() + CONFIRM_MS;
    return params->confirm(stream->request, err);
}

static void pull(struct reply_stream *stream)
{
    const struct reply_stream_params *params = &stream->params;
    bool polls = params->format->polls;
    int64_t deadline_ms = clock_mono_ms() + (polls ? REPLY_STREAM_POLL_MS : KEEPALIVE_MS);
    struct reply_stream_message message = {0};
    struct error err = {0};
    int status = params->next(params->context, deadline_ms, &message, &err);

    if (status != 0 && confirm(stream, status < 0, &err) < 0)
        status = -1;
    if (status <= 0)
        end(stream, status < 0 ? &err : NULL);
    else if (message.data)
        add(stream, message);
    else if (!polls || clock_mono_ms() >= stream->keepalive_at)
        add(stream, (struct reply_stream_message){.data = params->keepalive});
    json_decref(message.data);
}

static ssize_t read_stream(void *context, void *bytes, size_t size, struct error *err)
{
    struct reply_stream *stream = context;
    struct buf *pending = &stream->pending;

    if (stream->sent == pending->length) {
        buf_consume(pending, pending->length);
        stream->sent = 0;
    }
    while (!pending->length && !stream->ended) {
        if (stream->params.format->polls && request_abandoned(stream->request))
            return error_set(err, ERROR_GONE, "client_left", "the client has left");
        pull(stream);
    }
    size = MIN(size, pending->length - stream->sent);
    memcpy(bytes, buf_text(pending) + stream->sent, size);
    stream->sent += size;
    return (ssize_t)size;
}

static void release_stream(void *context)
{
    struct reply_stream *stream = context;

    if (stream->params.release)
        stream->params.release(stream->params.context);
    json_decref(stream->params.first);
    json_decref(stream->params.keepalive);
    buf_release(&stream->pending);
    free(stream);
}

static struct reply_stream *open_stream(struct request *request, struct reply_stream_params params)
{
    struct reply_stream *stream = NEW(struct reply_stream);

    *stream = (struct reply_stream){.request = request,
                                    .params = params,
                                    .confirm_at = clock_mono_ms() + CONFIRM_MS,
                                    .keepalive_at = clock_mono_ms() + KEEPALIVE_MS,
                                    .pending = BUF_INIT(SIZE_MAX / 4)};
    if (params.first)
        add(stream, (struct reply_stream_message){.data = params.first});
    reply_header(request, "X-Accel-Buffering", "no"); /* or nginx delays the messages */
    reply_source(request, params.format->media_type, REPLY_UNKNOWN_LENGTH,
                 (struct reply_source){stream, read_stream, release_stream});
    return stream;
}

int reply_stream_start(struct request *request, struct reply_stream_params params)
{
    open_stream(request, params);
    return 0;
}

int reply_stream_once(struct request *request, const struct reply_stream_format *format,
                      json_t *message, const struct error *err)
{
    end(open_stream(request, (struct reply_stream_params){format, .first = message}),
        message ? NULL : err);
    return 0;
}

static void write_event(struct buf *out, struct reply_stream_message message)
{
    AUTO_FREE char *line = message.data ? doc_print(message.data) : NULL;

    if (line)
        buf_printf(out, "event: %s\ndata: %s\n\n", message.name ? message.name : "message", line);
    else
        buf_puts(out, ":\n\n");
}

static void end_events(struct buf *out, const struct error *err)
{
    AUTO_JSON json_t *problem = err ? reply_problem(err) : NULL;

    if (err)
        write_event(out, (struct reply_stream_message){"error", problem});
}

const struct reply_stream_format reply_stream_events = {REPLY_STREAM_EVENTS_TYPE,
                                                        .write = write_event, .end = end_events};
