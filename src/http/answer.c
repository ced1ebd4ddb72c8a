#include "alcove/http/answer.h"

#include <stdint.h>
#include <string.h>

#define MOST_INTERIM 16

/* What the parser's on_headers_complete may give. */
enum {
    BODY_FOLLOWS,
    NO_BODY,
    UPGRADED
};

static void restart(struct answer *answer)
{
    http_parser_init(&answer->parser, HTTP_RESPONSE);
    answer->parser.data = answer;
    answer->in_value = false;
    buf_consume(&answer->headers, answer->headers.length);
}

void answer_init(struct answer *answer, bool is_for_head)
{
    *answer = (struct answer){.headers = BUF_INIT(ANSWER_MAX_HEADERS),
                              .body = BUF_INIT(ANSWER_MAX_PIECE),
                              .is_for_head = is_for_head};
    restart(answer);
}

/* Names and values come in parts. Trailers are dropped. */
static int add_part(struct answer *answer, bool of_value, const char *bytes, size_t length)
{
    if (answer->has_head)
        return 0;
    if (answer->in_value != of_value)
        buf_append(&answer->headers, "", 1);
    answer->in_value = of_value;
    buf_append(&answer->headers, bytes, length);
    return answer->headers.overflow || memchr(bytes, '\0', length) ? -1 : 0;
}

static int on_name(http_parser *parser, const char *bytes, size_t length)
{
    return add_part(parser->data, false, bytes, length);
}

static int on_value(http_parser *parser, const char *bytes, size_t length)
{
    return add_part(parser->data, true, bytes, length);
}

static int on_head(http_parser *parser)
{
    struct answer *answer = parser->data;
    int status = answer->status = (int)parser->status_code;

    if (status < HTTP_STATUS_CONTINUE || (answer->headers.length && !answer->in_value) ||
        add_part(answer, false, "", 0) < 0)
        return -1;
    answer->has_head = status >= HTTP_STATUS_OK || status == HTTP_STATUS_SWITCHING_PROTOCOLS;
    answer->length = parser->flags & F_CHUNKED || parser->content_length > INT64_MAX
                         ? -1
                         : (int64_t)parser->content_length;
    if (status == HTTP_STATUS_SWITCHING_PROTOCOLS)
        return UPGRADED;
    return answer->is_for_head || status < HTTP_STATUS_OK || status == HTTP_STATUS_NO_CONTENT ||
                   status == HTTP_STATUS_NOT_MODIFIED
               ? NO_BODY
               : BODY_FOLLOWS;
}

static int on_body(http_parser *parser, const char *bytes, size_t length)
{
    struct answer *answer = parser->data;

    return buf_append(&answer->body, bytes, length);
}

static int on_end(http_parser *parser)
{
    struct answer *answer = parser->data;

    answer->is_complete = answer->has_head;
    http_parser_pause(parser, 1);
    return 0;
}

static int refuse(const char *why, struct error *err)
{
    return error_set(err, ERROR_UPSTREAM, "preview_failed",
                     "the server in the sandbox gave no usable HTTP answer: %s", why);
}

int answer_feed(struct answer *answer, const char *bytes, size_t length, struct error *err)
{
    static const http_parser_settings settings = {.on_header_field = on_name,
                                                  .on_header_value = on_value,
                                                  .on_headers_complete = on_head,
                                                  .on_body = on_body,
                                                  .on_message_complete = on_end};
    size_t used = 0;

    do {
        enum http_errno fault;

        used += http_parser_execute(&answer->parser, &settings, bytes + used, length - used);
        fault = HTTP_PARSER_ERRNO(&answer->parser);
        if (answer->is_complete && answer->status == HTTP_STATUS_SWITCHING_PROTOCOLS)
            return buf_append(&answer->body, bytes + used, length - used) < 0
                       ? refuse("it is too long", err)
                       : 0;
        if (answer->is_complete)
            return 0;
        if (length == 0)
            return refuse("it closed the connection too soon", err);
        if (answer->headers.overflow || answer->interim > MOST_INTERIM)
            return refuse("its headers are too long", err);
        if (fault != HPE_PAUSED)
            return fault == HPE_OK ? 0 : refuse(http_errno_description(fault), err);
        answer->interim++;
        restart(answer);
    } while (used < length);
    return 0;
}

void answer_release(struct answer *answer)
{
    buf_release(&answer->headers);
    buf_release(&answer->body);
}
