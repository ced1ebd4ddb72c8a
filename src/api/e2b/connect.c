#include "api/e2b/connect.h"

#include <arpa/inet.h>
#include <string.h>

#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/crypto/base64.h"
#include "api/e2b/dialect.h"

#define MEDIA_TYPE "application/connect+json"
#define HEAD_BYTES 5
#define END_FLAG 2
#define LONGEST_TIMEOUT_MS (INT64_C(30) * 86400 * 1000)

struct frame_reader {
    struct request *request;
    struct buf bytes;
    bool failed; /* the rest is dropped, and the error goes into a frame */
    struct error error;
};

static int take_message(struct frame_reader *reader, const char *text, size_t length,
                        struct error *err)
{
    const struct route *route = reader->request->route;
    AUTO_JSON json_t *parsed = doc_parse(text, length, err);
    AUTO_JSON json_t *message =
        parsed ? field_apply(route->body, FIELD_PUT, NULL, parsed, err) : NULL;

    if (!message)
        return -1;
    if (route->connect->each)
        return route->connect->each(reader->request, message, err);
    if (reader->request->body)
        return error_field(err, "", "this call takes one message");
    reader->request->body = TAKE(message);
    return 0;
}

static int take_frames(struct frame_reader *reader, struct error *err)
{
    struct buf *bytes = &reader->bytes;
    size_t at = 0;

    for (uint32_t length; bytes->length - at >= HEAD_BYTES; at += HEAD_BYTES + length) {
        memcpy(&length, bytes->data + at + 1, sizeof(length));
        length = ntohl(length);
        if (bytes->data[at])
            return error_field(err, "", "send messages as they are, with no compression");
        if (length > CONNECT_MESSAGE_MAX)
            return error_set(err, ERROR_TOO_LARGE, "too_large",
                             "a message must have at most %u bytes", CONNECT_MESSAGE_MAX);
        if (bytes->length - at - HEAD_BYTES < length)
            break;
        if (take_message(reader, bytes->data + at + HEAD_BYTES, length, err) < 0)
            return -1;
    }
    if (at)
        buf_consume(bytes, at);
    return 0;
}

static int receive(void *context, const void *bytes, size_t length, struct error *err)
{
    struct frame_reader *reader = context;

    (void)err;
    if (reader->failed)
        return 0;
    buf_append(&reader->bytes, bytes, length);
    reader->failed = take_frames(reader, &reader->error) < 0;
    return 0;
}

static void release(void *context)
{
    struct frame_reader *reader = context;

    buf_release(&reader->bytes);
    free(reader);
}

int connect_begin(struct request *request, struct error *err)
{
    const char *type = request_header(request, "Content-Type");
    struct frame_reader *reader;

    if (!type || !text_starts(type, MEDIA_TYPE))
        return error_set(err, ERROR_INVALID, DIALECT_NOT_SUPPORTED,
                         "Alcove supports only the type " MEDIA_TYPE " here");
    reader = NEW(struct frame_reader);
    reader->request = request;
    reader->bytes = (struct buf){.limit = 2 * (size_t)CONNECT_MESSAGE_MAX, .secret = true};
    request_receive(request, (struct request_sink){reader, receive, release});
    return 0;
}

static void write_frame(struct buf *out, char flags, const json_t *message)
{
    AUTO_FREE char *text = dialect_print(message);
    uint32_t length = htonl((uint32_t)strlen(text));

    buf_append(out, &flags, 1);
    buf_append(out, &length, sizeof(length));
    buf_puts(out, text);
}

static void write_message(struct buf *out, struct reply_stream_message message)
{
    write_frame(out, 0, message.data);
}

static void write_end(struct buf *out, const struct error *err)
{
    AUTO_JSON json_t *last = json_pack("{s:o*}", "error", err ? dialect_connect_error(err) : NULL);

    write_frame(out, END_FLAG, last);
}

const struct reply_stream_format connect_frames = {MEDIA_TYPE, .polls = true,
                                                   .write = write_message, .end = write_end};

int connect_reply_once(struct request *request, json_t *message, const struct error *err)
{
    reply_disposition(request, NULL);
    return reply_stream_once(request, &connect_frames, message, err);
}

static int answer(struct frame_reader *reader, struct error *err)
{
    struct request *request = reader->request;
    const struct connect_method *method = request->route->connect;

    if (reader->failed) {
        *err = reader->error;
        return -1;
    }
    if (reader->bytes.length || (!method->each && !request->body))
        return error_field(err, "", "the body must end with a whole message");
    return method->answer(request, err);
}

int connect_answer(struct request *request, struct error *err)
{
    return answer(request_received(request), err) < 0 ? connect_reply_once(request, NULL, err) : 0;
}

int connect_timeout(const struct request *request, int64_t *timeout_ms, struct error *err)
{
    AUTO_FREE char *text = request_copy_header(request, "Connect-Timeout-Ms");
    char *end = NULL;

    *timeout_ms = text ? strtoll(text, &end, 10) : 0;
    if (text && (*end || *timeout_ms < 0))
        return error_field(err, "Connect-Timeout-Ms", "Connect-Timeout-Ms must be a whole number");
    if (*timeout_ms > LONGEST_TIMEOUT_MS)
        *timeout_ms = 0;
    return 0;
}

json_t *connect_encode(const void *bytes, size_t length)
{
    AUTO_FREE char *text = base64_encode(bytes, length);

    return json_string_nocheck(text);
}

int connect_decode(const char *text, struct buf *bytes, struct error *err)
{
    if (strlen(text) % 4 || !base64_decode(text, bytes))
        return error_field(err, "input", "bytes must be in base64, with its padding");
    return 0;
}
