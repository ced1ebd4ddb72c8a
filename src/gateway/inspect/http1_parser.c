/*
 * The library is llhttp, or its unmaintained forerunner http_parser where the system has no llhttp.
 * It checks the head's syntax and decodes chunks. How a body is framed is decided here alone, from
 * the gathered headers, so it is always what those headers say to the next reader.
 */
#include "alcove/gateway/inspect/http1_parser.h"

#include <string.h>
#include <strings.h>

#include "alcove/base/mem.h"
#include "alcove/base/text.h"

#ifdef HAVE_LLHTTP
#include <llhttp.h>
typedef llhttp_t library_state;
#else
#include <http_parser.h>
typedef http_parser library_state;
#endif

#define MOST_LENGTH_DIGITS 18

/* What a callback gives to the library. */
enum {
    FAIL = -1,
    GO_ON = 0,
    SKIP_BODY = 1
};

struct http1_parser {
    library_state library;
    struct http_head head;
    bool past_target, after_return, in_value, has_head, has_ended;
    size_t overhead;   /* bytes since the start, or since the last one of the body */
    int64_t remaining; /* of a body without chunks; -1 if it has no end */
    http1_parser_take_fn *take;
    void *context;
    const char *fault;
};

static int fail(struct http1_parser *parser, const char *fault)
{
    if (!parser->fault)
        parser->fault = fault;
    return FAIL;
}

/* A name, a value or the target comes in as many pieces as it arrived in. */
static int add_piece(struct http1_parser *parser, struct buf *to, const char *bytes, size_t length)
{
    if (memchr(bytes, '\0', length))
        return fail(parser, "its head has a NUL");
    return buf_append(to, bytes, length) < 0 ? fail(parser, "its head is too long") : GO_ON;
}

static void end_value(struct http1_parser *parser)
{
    struct buf *headers = &parser->head.headers;

    while (headers->length && headers->data[headers->length - 1] &&
           strchr(" \t", headers->data[headers->length - 1]))
        headers->length--;
    buf_append(headers, "", 1);
    parser->in_value = false;
}

static int on_target(library_state *library, const char *bytes, size_t length)
{
    struct http1_parser *parser = library->data;

    return add_piece(parser, &parser->head.target, bytes, length);
}

static int on_name(library_state *library, const char *bytes, size_t length)
{
    struct http1_parser *parser = library->data;

    if (parser->has_head)
        return GO_ON;
    if (memchr(bytes, ' ', length))
        return fail(parser, "a header's name has a blank");
    if (parser->in_value)
        end_value(parser);
    return add_piece(parser, &parser->head.headers, bytes, length);
}

static int on_value(library_state *library, const char *bytes, size_t length)
{
    struct http1_parser *parser = library->data;

    if (parser->has_head)
        return GO_ON;
    if (!parser->in_value)
        buf_append(&parser->head.headers, "", 1);
    parser->in_value = true;
    return add_piece(parser, &parser->head.headers, bytes, length);
}

static bool ends_in_chunked(const char *codings)
{
    const char *comma = strrchr(codings, ',');
    const char *last = comma ? comma + 1 : codings;

    return strcasecmp(last + strspn(last, " \t"), "chunked") == 0;
}

static int end_head(struct http1_parser *parser)
{
    struct http_head *head = &parser->head;
    const char *codings, *length;
    size_t digits;

    if (head->headers.length && !parser->in_value)
        return fail(parser, "a header has no value");
    if (parser->in_value)
        end_value(parser);
    if (head->headers.overflow)
        return fail(parser, "its head is too long");
    http_head_find(head, "transfer-encoding", &codings);
    head->chunked = ends_in_chunked(codings);
    head->length = -1;
    if (!head->chunked && http_head_find(head, "content-length", &length)) {
        digits = strspn(length, "0123456789");
        if (digits == 0 || digits > MOST_LENGTH_DIGITS || length[digits])
            return fail(parser, "its Content-Length is no number");
        head->length = strtoll(length, NULL, 10);
    }
    parser->remaining = head->method && head->length < 0 ? 0 : head->length;
    parser->has_head = true;
    return SKIP_BODY;
}

static int on_chunk(library_state *library, const char *bytes, size_t length)
{
    struct http1_parser *parser = library->data;

    parser->overhead = 0;
    if (length)
        parser->take(parser->context, bytes, length);
    return GO_ON;
}

#ifdef HAVE_LLHTTP

static int on_name_end(llhttp_t *library)
{
    return on_value(library, "", 0);
}

static int on_head(llhttp_t *library)
{
    struct http1_parser *parser = library->data;
    struct http_head *head = &parser->head;

    if (parser->has_head)
        return GO_ON;
    if (llhttp_get_type(library) == HTTP_REQUEST)
        head->method = llhttp_method_name(llhttp_get_method(library));
    else
        head->status = llhttp_get_status_code(library);
    head->major_version = llhttp_get_http_major(library);
    head->minor_version = llhttp_get_http_minor(library);
    head->wants_upgrade = llhttp_get_upgrade(library);
    return end_head(parser);
}

static int on_end(llhttp_t *library)
{
    ((struct http1_parser *)library->data)->has_ended = true;
    return HPE_PAUSED;
}

static const llhttp_settings_t callbacks = {.on_url = on_target,
                                            .on_header_field = on_name,
                                            .on_header_field_complete = on_name_end,
                                            .on_header_value = on_value,
                                            .on_headers_complete = on_head,
                                            .on_body = on_chunk,
                                            .on_message_complete = on_end};

static void begin(struct http1_parser *parser, enum http1_parser_kind kind)
{
    llhttp_t *library = &parser->library;

    llhttp_init(library, kind == HTTP1_PARSER_REQUEST ? HTTP_REQUEST : HTTP_RESPONSE, &callbacks);
    llhttp_set_lenient_headers(library, kind == HTTP1_PARSER_LAX_RESPONSE);
    llhttp_set_lenient_chunked_length(library, kind == HTTP1_PARSER_LAX_RESPONSE);
    llhttp_set_lenient_optional_cr_before_lf(library, kind == HTTP1_PARSER_LAX_RESPONSE);
    llhttp_set_lenient_spaces_after_chunk_size(library, true);
    library->data = parser;
}

static ssize_t execute(struct http1_parser *parser, const char *bytes, size_t length)
{
    llhttp_errno_t result = llhttp_execute(&parser->library, bytes, length);

    if (result == HPE_PAUSED)
        return llhttp_get_error_pos(&parser->library) - bytes;
    return result == HPE_OK ? (ssize_t)length
                            : fail(parser, llhttp_get_error_reason(&parser->library));
}

#else

static int on_head(http_parser *library)
{
    struct http1_parser *parser = library->data;
    struct http_head *head = &parser->head;

    if (parser->has_head)
        return GO_ON;
    if (head->target.length)
        head->method = http_method_str(library->method);
    else
        head->status = library->status_code;
    head->major_version = library->http_major;
    head->minor_version = library->http_minor;
    head->wants_upgrade = library->upgrade;
    return end_head(parser);
}

static int on_end(http_parser *library)
{
    ((struct http1_parser *)library->data)->has_ended = true;
    http_parser_pause(library, true);
    return GO_ON;
}

static const http_parser_settings callbacks = {.on_url = on_target,
                                               .on_header_field = on_name,
                                               .on_header_value = on_value,
                                               .on_headers_complete = on_head,
                                               .on_body = on_chunk,
                                               .on_message_complete = on_end};

static void begin(struct http1_parser *parser, enum http1_parser_kind kind)
{
    http_parser *library = &parser->library;

    http_parser_init(library, kind == HTTP1_PARSER_REQUEST ? HTTP_REQUEST : HTTP_RESPONSE);
    library->lenient_http_headers = library->allow_chunked_length =
        kind == HTTP1_PARSER_LAX_RESPONSE;
    library->data = parser;
}

static ssize_t execute(struct http1_parser *parser, const char *bytes, size_t length)
{
    size_t used = http_parser_execute(&parser->library, &callbacks, bytes, length);
    enum http_errno result = HTTP_PARSER_ERRNO(&parser->library);

    return result == HPE_OK || result == HPE_PAUSED ? (ssize_t)used
                                                    : fail(parser, http_errno_description(result));
}

#endif

static bool is_raw(char byte)
{
    return (unsigned char)byte >= 0x80;
}

/* Whether the library can be given these two bytes in one piece. */
static bool go_together(const struct http1_parser *parser, const char *pair)
{
    return !strchr("\r\n", pair[0]) && pair[1] != '\n' &&
           (parser->past_target || (pair[0] != ' ' && pair[1] != ' ' && !is_raw(pair[1])));
}

/*
 * A line feed is read by itself, so the library stops exactly at the head's end. llhttp refuses two
 * things that clients do and servers accept, and is not shown them: a line feed with no return
 * before it, and raw UTF-8 in the target. http_parser would take any byte after a return for a
 * feed.
 */
static ssize_t read_part_of_head(struct http1_parser *parser, const char *bytes, size_t length)
{
    struct buf *target = &parser->head.target;
    size_t count = 1;

    if (parser->after_return && *bytes != '\n')
        return fail(parser, "its head has a stray carriage return");
    parser->past_target |= target->length && strchr(" \r\n", *bytes);
    if (target->length && !parser->past_target && is_raw(*bytes))
        return add_piece(parser, target, bytes, 1) < 0 ? -1 : 1;
    if (*bytes == '\n' && !parser->after_return && execute(parser, "\r", 1) < 0)
        return -1;
    while (count < length && go_together(parser, bytes + count - 1))
        count++;
    parser->after_return = bytes[count - 1] == '\r';
    return execute(parser, bytes, count);
}

/* The library starts again from a plain head, since it might read the real one otherwise. */
static void expect_chunks(struct http1_parser *parser)
{
    static const char plain[] = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n";

    begin(parser, HTTP1_PARSER_LAX_RESPONSE);
    parser->has_ended = false;
    parser->overhead = 0;
    execute(parser, plain, strlen(plain));
}

ssize_t http1_parser_read_head(struct http1_parser *parser, const char *bytes, size_t length)
{
    size_t used = 0;

    while (used < length && !parser->has_head && !parser->fault) {
        ssize_t count = read_part_of_head(parser, bytes + used, length - used);

        if (count < 0)
            return -1;
        used += (size_t)count;
        parser->overhead += (size_t)count;
        if (parser->overhead > HTTP_HEAD_MAX_SIZE)
            return fail(parser, "its head is too long");
        if (parser->head.chunked)
            expect_chunks(parser);
    }
    return parser->fault ? -1 : (ssize_t)used;
}

struct http_head *http1_parser_head(struct http1_parser *parser)
{
    return parser->has_head && !parser->fault ? &parser->head : NULL;
}

ssize_t http1_parser_read_body(struct http1_parser *parser, const char *bytes, size_t length,
                               http1_parser_take_fn *take, void *context)
{
    if (parser->fault)
        return -1;
    if (length == 0 || http1_parser_has_ended(parser))
        return 0;
    if (parser->head.chunked) {
        ssize_t used;

        parser->take = take;
        parser->context = context;
        parser->overhead += length;
        used = execute(parser, bytes, length);
        return parser->overhead > HTTP_HEAD_MAX_SIZE && !parser->has_ended
                   ? fail(parser, "its trailers or chunk extensions are too long")
                   : used;
    }
    if (parser->remaining > 0) {
        length = length < (uint64_t)parser->remaining ? length : (size_t)parser->remaining;
        parser->remaining -= (int64_t)length;
    }
    take(context, bytes, length);
    return (ssize_t)length;
}

bool http1_parser_has_ended(const struct http1_parser *parser)
{
    return parser->has_head && (parser->head.chunked ? parser->has_ended : parser->remaining == 0);
}

const char *http1_parser_fault(const struct http1_parser *parser)
{
    return parser->fault;
}

bool http1_parser_knows_method(const char *name, size_t length)
{
#define NAME_OF(number, constant, name) #name,
    static const char *const methods[] = {HTTP_METHOD_MAP(NAME_OF)};

    for (size_t i = 0; i < COUNT_OF(methods); i++)
        if (strlen(methods[i]) == length && text_starts(name, methods[i]))
            return true;
    return false;
}

struct http1_parser *http1_parser_new(enum http1_parser_kind kind)
{
    struct http1_parser *parser = NEW(struct http1_parser);

    parser->head.target = parser->head.headers = BUF_INIT(HTTP_HEAD_MAX_SIZE);
    parser->past_target = kind != HTTP1_PARSER_REQUEST;
    begin(parser, kind);
    return parser;
}

void http1_parser_free(struct http1_parser *parser)
{
    if (!parser)
        return;
    buf_release(&parser->head.target);
    buf_release(&parser->head.headers);
    free(parser);
}
