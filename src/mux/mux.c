#include "alcove/mux/mux.h"

#include <string.h>
#include <sys/socket.h>

#include "alcove/base/mem.h"
#include "alcove/base/scope.h"

/* Sources wait while this much is unacknowledged, whatever room the peer claims to have. */
#define OUTBOX_FULL (8U << 20)
#define LAST_BYTES_MAX (1U << 20) /* the most that a pipe can hold */

enum kind {
    MESSAGE,
    BYTES,
    ROOM, /* has no body: `length` is what the sink has written since its last one */
    CLOSE
};

struct frame {
    uint32_t kind;
    uint32_t id;
    uint32_t length;
};

struct mux_stream {
    struct mux_stream *next;
    uint32_t id;
    int fd;
    bool is_source;
    bool ending;
    size_t room;        /* what may still be sent to the sink */
    size_t last_bytes;  /* of a source that is ending */
    struct buf pending; /* of a sink */
};

static void put(struct mux *mux, enum kind kind, uint32_t id, size_t length)
{
    buf_append(&mux->packets.outbox, &(struct frame){kind, id, (uint32_t)length},
               sizeof(struct frame));
}

void mux_open(struct mux *mux, size_t message_max, mux_message_fn *take_message, void *data)
{
    *mux = (struct mux){.packets = PACKETS_INIT,
                        .inbox = {.limit = SIZE_MAX / 4, .secret = true},
                        .message_max = message_max,
                        .take_message = take_message,
                        .data = data};
}

void mux_send(struct mux *mux, uint32_t id, const void *head, size_t head_length, const void *body,
              size_t body_length)
{
    put(mux, MESSAGE, id, head_length + body_length);
    buf_append(&mux->packets.outbox, head, head_length);
    if (body_length)
        buf_append(&mux->packets.outbox, body, body_length);
}

static struct mux_stream *find(const struct mux *mux, uint32_t id)
{
    struct mux_stream *stream = mux->streams;

    while (stream && stream->id != id)
        stream = stream->next;
    return stream;
}

static void add(struct mux *mux, uint32_t id, int fd, bool is_source)
{
    struct mux_stream *stream = NEW(struct mux_stream);

    *stream = (struct mux_stream){.next = mux->streams,
                                  .id = id,
                                  .fd = fd,
                                  .is_source = is_source,
                                  .room = MUX_WINDOW,
                                  .pending = BUF_INIT(MUX_WINDOW)};
    mux->streams = stream;
    mux->stream_count++;
}

void mux_add_source(struct mux *mux, uint32_t id, int fd)
{
    add(mux, id, fd, true);
}

void mux_add_sink(struct mux *mux, uint32_t id, int fd)
{
    add(mux, id, fd, false);
}

bool mux_has(const struct mux *mux, uint32_t id)
{
    return find(mux, id) != NULL;
}

static void drop(struct mux *mux, struct mux_stream *stream)
{
    struct mux_stream **link = &mux->streams;

    while (*link != stream)
        link = &(*link)->next;
    *link = stream->next;
    mux->stream_count--;
    /* A socket is open for the other direction too. On anything else this fails. */
    shutdown(stream->fd, stream->is_source ? SHUT_RD : SHUT_WR);
    close(stream->fd);
    buf_release(&stream->pending);
    free(stream);
}

void mux_close(struct mux *mux, uint32_t id)
{
    struct mux_stream *stream = find(mux, id);

    if (stream)
        drop(mux, stream);
    put(mux, CLOSE, id, 0);
}

void mux_finish(struct mux *mux, uint32_t id)
{
    struct mux_stream *stream = find(mux, id);

    if (stream && stream->is_source && !stream->ending) {
        stream->ending = true;
        stream->last_bytes = LAST_BYTES_MAX;
    }
}

static bool can_send(const struct mux *mux, const struct mux_stream *source)
{
    return source->room && mux->packets.outbox.length < OUTBOX_FULL;
}

static void read_source(struct mux *mux, struct mux_stream *source)
{
    char chunk[PACKET_PAYLOAD_MAX];

    while (can_send(mux, source)) {
        ssize_t got =
            read(source->fd, chunk, source->room < sizeof(chunk) ? source->room : sizeof(chunk));

        if (got < 0 && errno == EAGAIN && !source->ending)
            return;
        if (got > 0) {
            put(mux, BYTES, source->id, (size_t)got);
            buf_append(&mux->packets.outbox, chunk, (size_t)got);
            source->room -= (size_t)got;
        }
        if (got <= 0 || (source->ending && (size_t)got >= source->last_bytes)) {
            mux_close(mux, source->id);
            return;
        }
        source->last_bytes -= source->ending ? (size_t)got : 0;
    }
}

static void write_sink(struct mux *mux, struct mux_stream *sink, bool hung_up)
{
    struct buf *pending = &sink->pending;
    ssize_t wrote = pending->length ? write(sink->fd, pending->data, pending->length) : 0;
    size_t written;

    if (hung_up || (wrote < 0 && errno != EAGAIN)) {
        mux_close(mux, sink->id);
        return;
    }
    if (wrote > 0)
        buf_consume(pending, (size_t)wrote);
    written = MUX_WINDOW - sink->room - pending->length;
    if (sink->ending && !pending->length) {
        drop(mux, sink);
    } else if (written >= MUX_WINDOW / 2) {
        put(mux, ROOM, sink->id, written);
        sink->room += written;
    }
}

void mux_watch(const struct mux *mux, struct pollfd *watched)
{
    for (const struct mux_stream *stream = mux->streams; stream; stream = stream->next) {
        if (stream->is_source)
            *watched++ = (struct pollfd){can_send(mux, stream) ? stream->fd : -1, POLLIN, 0};
        else
            *watched++ = (struct pollfd){stream->fd, stream->pending.length ? POLLOUT : 0, 0};
    }
}

void mux_move(struct mux *mux)
{
    AUTO_FREE struct pollfd *watched = mem_zero(mux->stream_count + 1, sizeof(*watched));
    const struct pollfd *seen = watched;

    mux_watch(mux, watched);
    poll(watched, mux->stream_count, 0); /* a failure shows as nothing to do */
    for (struct mux_stream *stream = mux->streams, *next; stream; stream = next, seen++) {
        next = stream->next;
        if (!seen->revents && !stream->ending)
            continue;
        if (stream->is_source)
            read_source(mux, stream);
        else
            write_sink(mux, stream, seen->revents & (POLLHUP | POLLERR));
    }
}

static int take_frame(struct mux *mux, const struct frame *frame, const char *body)
{
    struct mux_stream *stream = frame->kind == MESSAGE ? NULL : find(mux, frame->id);

    if (frame->kind == MESSAGE)
        mux->take_message(mux->data, frame->id, body, frame->length);
    if (!stream)
        return 0;
    if (frame->kind == CLOSE && stream->is_source) {
        drop(mux, stream);
    } else if (frame->kind == CLOSE) {
        stream->ending = true;
    } else if (frame->kind == ROOM && stream->is_source &&
               frame->length <= MUX_WINDOW - stream->room) {
        stream->room += frame->length;
    } else if (frame->kind == BYTES && !stream->is_source && frame->length <= stream->room) {
        stream->room -= frame->length;
        buf_append(&stream->pending, body, frame->length);
    } else {
        return -1;
    }
    return 0;
}

int mux_receive(struct mux *mux, const void *wire, size_t length, struct error *err)
{
    size_t whole = packet_take(&mux->packets, wire, length, &mux->inbox), at = 0;
    const struct buf *inbox = &mux->inbox;
    struct frame frame;

    for (size_t body; inbox->length - at >= sizeof(frame); at += sizeof(frame) + body) {
        memcpy(&frame, inbox->data + at, sizeof(frame));
        body = frame.kind == MESSAGE || frame.kind == BYTES ? frame.length : 0;
        if (frame.kind > CLOSE || body > (frame.kind == BYTES ? MUX_WINDOW : mux->message_max))
            return error_internal(err, "a frame is malformed");
        if (inbox->length - at - sizeof(frame) < body)
            break;
        if (take_frame(mux, &frame, inbox->data + at + sizeof(frame)) < 0)
            return error_internal(err, "a stream has more than it was given room for");
    }
    if (at)
        buf_consume(&mux->inbox, at);
    return (int)whole;
}

void mux_abandon(struct mux *mux)
{
    mux_move(mux);
    while (mux->streams)
        drop(mux, mux->streams);
}

void mux_release(struct mux *mux)
{
    while (mux->streams)
        drop(mux, mux->streams);
    packet_release(&mux->packets);
    buf_release(&mux->inbox);
}
