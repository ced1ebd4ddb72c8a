/* Bodies that are read as they arrive: multipart forms, gzip, and Connect's frames. */
#include <arpa/inet.h>
#include <zlib.h>

#include "alcove/http/handler/upload.h"
#include "api/e2b/connect.h"
#include "exchange.h"
#include "fuzz.h"
#include "tool/image_header.h"

#define FORM "Content-Type: multipart/form-data; boundary=border\r\n"
#define ZIPPED "Content-Encoding: gzip\r\n"
#define MOST_FILES 8

struct delivery {
    struct input body;
    size_t piece;
    struct buf got; /* all that the route was given */
    bool opened, released, failed;
};

static int feed(struct request *request, struct delivery *delivery, struct error *err)
{
    const struct request_sink *sink = &request->exchange->sink;

    for (struct input rest = delivery->body; rest.length;) {
        struct input piece = fuzz_piece(&rest, delivery->piece);

        if (sink->write(sink->context, piece.bytes, piece.length, err) < 0)
            return -1;
    }
    return 0;
}

static int open_file(void *context, const char *name, struct error *err)
{
    struct delivery *delivery = context;

    (void)err;
    delivery->opened = true;
    buf_printf(&delivery->got, "<%s>", name ? name : "");
    return 0;
}

static int write_file(void *context, const void *bytes, size_t length, struct error *err)
{
    struct delivery *delivery = context;

    REQUIRE(delivery->opened && !delivery->released);
    if (buf_append(&delivery->got, bytes, length) < 0)
        return error_set(err, ERROR_TOO_LARGE, "too_large", "the file is too large");
    return 0;
}

static void release_file(void *context)
{
    struct delivery *delivery = context;

    REQUIRE(!delivery->released);
    delivery->released = true;
}

static void upload(struct request *request, void *data)
{
    struct upload_target target = {data, open_file, write_file, release_file};
    struct delivery *delivery = data;
    struct error err;

    delivery->failed = upload_begin(request, target, &err) < 0 ||
                       feed(request, delivery, &err) < 0 || !upload_finish(request, &err);
    if (delivery->failed)
        fuzz_require_refusal(&err);
    else
        REQUIRE(delivery->opened);
}

/* A size of piece, a header, and any body. */
static void check_any_upload(struct input input)
{
    struct delivery delivery = {.piece = (size_t)fuzz_byte(&input) + 1, .got = BUF_INIT(1 << 20)};
    AUTO_FREE char *header = fuzz_text(fuzz_until(&input, '\n'));
    AUTO_FREE char *headers = mem_printf("%s\r\n", header);

    delivery.body = input;
    exchange_with(headers, upload, &delivery);
    REQUIRE(delivery.released || !delivery.opened);
    buf_release(&delivery.got);
}

static void zip(struct buf *body)
{
    AUTO_BUF struct buf plain = *body;
    size_t room = 2 * plain.length + 64;
    AUTO_FREE unsigned char *zipped = mem_resize(NULL, room, 1);
    z_stream stream = {.next_in = (unsigned char *)plain.data,
                       .avail_in = (unsigned)plain.length,
                       .next_out = zipped,
                       .avail_out = (unsigned)room};

    REQUIRE(deflateInit2(&stream, 1, Z_DEFLATED, 9 + 16, 1, Z_DEFAULT_STRATEGY) == Z_OK);
    REQUIRE(deflate(&stream, Z_FINISH) == Z_STREAM_END && deflateEnd(&stream) == Z_OK);
    *body = FUZZ_BUF;
    buf_append(body, zipped, stream.total_out);
}

/* Files, parted by 0xff, go into a well-formed form, and must come out of it as they were. */
static void check_form(struct input input)
{
    struct delivery delivery = {.piece = (size_t)fuzz_byte(&input) + 1, .got = FUZZ_BUF};
    bool zipped = fuzz_byte(&input) == 'z';
    AUTO_BUF struct buf body = FUZZ_BUF, sent = FUZZ_BUF;

    if (memmem(input.bytes, input.length, "--border", strlen("--border")))
        return;
    for (int i = 0; i == 0 || (input.length && i < MOST_FILES); i++) {
        struct input file = fuzz_until(&input, '\xff');

        buf_printf(&body,
                   "--border\r\nContent-Disposition: form-data; name=\"file\"; filename=\"%d\"\r\n"
                   "\r\n",
                   i);
        buf_append(&body, file.bytes, file.length);
        buf_puts(&body, "\r\n");
        buf_printf(&sent, "<%d>", i);
        buf_append(&sent, file.bytes, file.length);
    }
    buf_puts(&body, "--border--\r\n");
    if (zipped)
        zip(&body);
    delivery.body = (struct input){body.data, body.length};
    exchange_with(zipped ? FORM ZIPPED : FORM, upload, &delivery);
    REQUIRE(!delivery.failed && fuzz_same(&delivery.got, &sent));
    buf_release(&delivery.got);
}

static const struct field message_fields[] = {FIELD("a", ANY, "Anything."), FIELD_END};

static int take_message(struct request *request, const json_t *message, struct error *err)
{
    struct delivery *delivery = request->exchange->source.context;
    AUTO_FREE char *text = doc_dump(message);

    (void)err;
    return buf_puts(&delivery->got, text);
}

static int end_call(struct request *request, struct error *err)
{
    return request->body ? take_message(request, request->body, err) : 0;
}

/* The linker puts this in place of the reply, which is where a streaming call's error goes. */
__typeof__(reply_stream_once) __wrap_reply_stream_once;

int __wrap_reply_stream_once(struct request *request, const struct reply_stream_format *format,
                             json_t *message, const struct error *err)
{
    struct delivery *delivery = request->exchange->source.context;

    REQUIRE(format == &connect_frames && !message);
    fuzz_require_refusal(err);
    delivery->failed = true;
    return 0;
}

static void call(struct request *request, void *data)
{
    static const struct connect_method one = {NULL, end_call}, many = {take_message, end_call};
    static const struct route routes[] = {{.body = message_fields, .connect = &one},
                                          {.body = message_fields, .connect = &many}};
    struct delivery *delivery = data;
    struct error err;

    request->exchange->source.context = delivery;
    request->route = &routes[delivery->piece % 2];
    REQUIRE(connect_begin(request, &err) == 0);
    REQUIRE(feed(request, delivery, &err) == 0 && connect_answer(request, &err) == 0);
}

/* The plainest reading of a whole body. False if it must be refused. */
static bool read_frames(struct input body, bool only_one, struct buf *messages)
{
    size_t count = 0;

    for (uint32_t length; body.length; count++) {
        AUTO_JSON json_t *parsed = NULL, *message = NULL;
        AUTO_FREE char *text = NULL;
        struct error err;

        if (body.length < 1 + sizeof(length) || fuzz_byte(&body))
            return false;
        fuzz_take(&body, &length, sizeof(length));
        if ((length = ntohl(length)) > body.length ||
            !(parsed = doc_parse(fuzz_piece(&body, length).bytes, length, &err)) ||
            !(message = field_apply(message_fields, FIELD_PUT, NULL, parsed, &err)))
            return false;
        text = doc_dump(message);
        buf_puts(messages, text);
    }
    return !only_one || count == 1;
}

static void check_frames(struct input input)
{
    struct delivery delivery = {.piece = (size_t)fuzz_byte(&input) + 1, .got = FUZZ_BUF};
    AUTO_BUF struct buf messages = FUZZ_BUF;

    delivery.body = input;
    exchange_with("Content-Type: application/connect+json\r\n", call, &delivery);
    REQUIRE(delivery.failed == !read_frames(input, delivery.piece % 2 == 0, &messages));
    REQUIRE(delivery.failed || fuzz_same(&delivery.got, &messages));
    buf_release(&delivery.got);
}

/* Bytes come back as they were, and padding adds none. */
static void check_base64(struct input input)
{
    AUTO_JSON json_t *encoded = connect_encode(input.bytes, input.length);
    AUTO_BUF struct buf back = FUZZ_BUF, decoded = FUZZ_BUF;
    AUTO_FREE char *text = fuzz_text(input);
    struct error err;

    REQUIRE(connect_decode(json_string_value(encoded), &back, &err) == 0);
    REQUIRE(back.length == input.length && !memcmp(buf_text(&back), input.bytes, input.length));
    if (connect_decode(text, &decoded, &err) < 0)
        fuzz_require_refusal(&err);
    else
        REQUIRE(decoded.length == strcspn(text, "=") * 3 / 4);
}

static void check_image(struct input input)
{
    struct image_header header;

    if (image_header_read(input.bytes, input.length, &header))
        REQUIRE(header.width && header.height && text_starts(header.media_type, "image/"));
}

const struct fuzz_part fuzz_parts[] = {{'u', check_any_upload}, {'f', check_form},
                                       {'c', check_frames},     {'b', check_base64},
                                       {'i', check_image},      {0}};
