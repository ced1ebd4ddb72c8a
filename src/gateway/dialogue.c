#include "alcove/gateway/dialogue.h"

#include <http_parser.h>
#include <string.h>

#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/gateway/echo.h"
#include "alcove/gateway/head.h"

/* What on_headers_complete may tell the parser. */
enum {
    PARSE_BODY = 0,
    SKIP_BODY = 1,
    FAIL = -1
};

enum response_state {
    RESPONSE_NONE,    /* none is due */
    RESPONSE_DUE,     /* not a byte of it has come */
    RESPONSE_PARSING, /* its head, or a chunked body */
    RESPONSE_COUNTED, /* a body of known length */
    RESPONSE_ENDLESS, /* it ends with the connection, or could not be understood */
    RESPONSE_TUNNEL,
};

struct dialogue {
    const struct destination *to;

    http_parser request_parser;
    struct head request;
    bool in_value; /* of a header */
    bool in_body;
    struct buf *out; /* these two are valid within dialogue_upload */
    struct error *err;

    http_parser response_parser;
    enum response_state response;
    uint64_t remaining;
    bool asked_head;
    bool asked_connect;
    bool asked_upgrade;
    bool in_chunks;
    struct echo *echo;  /* NULL while responses pass unchanged */
    struct buf *edited; /* valid within dialogue_edit */
};

static void end_value(struct dialogue *dialogue)
{
    struct buf *headers = &dialogue->request.headers;

    while (headers->length && headers->data[headers->length - 1] &&
           strchr(" \t", headers->data[headers->length - 1]))
        headers->length--;
    buf_append(headers, "", 1);
    dialogue->in_value = false;
}

/* The parser gives a name or a value in as many pieces as it arrived in. */
static int add_piece(struct buf *to, const char *bytes, size_t length)
{
    return memchr(bytes, '\0', length) ? FAIL : buf_append(to, bytes, length);
}

static int on_target(http_parser *parser, const char *bytes, size_t length)
{
    struct dialogue *dialogue = parser->data;

    return add_piece(&dialogue->request.target, bytes, length);
}

static int on_name(http_parser *parser, const char *bytes, size_t length)
{
    struct dialogue *dialogue = parser->data;

    if (dialogue->in_body) /* trailers are dropped: some servers take them for headers */
        return 0;
    if (dialogue->in_value)
        end_value(dialogue);
    return add_piece(&dialogue->request.headers, bytes, length);
}

static int on_value(http_parser *parser, const char *bytes, size_t length)
{
    struct dialogue *dialogue = parser->data;

    if (dialogue->in_body)
        return 0;
    if (!dialogue->in_value)
        buf_append(&dialogue->request.headers, "", 1);
    dialogue->in_value = true;
    return add_piece(&dialogue->request.headers, bytes, length);
}

static void expect_response(struct dialogue *dialogue)
{
    http_parser_init(&dialogue->response_parser, HTTP_RESPONSE);
    dialogue->response_parser.lenient_http_headers = 1;
    dialogue->response_parser.allow_chunked_length = 1;
    dialogue->response = RESPONSE_DUE;
}

static int on_request_head(http_parser *parser)
{
    struct dialogue *dialogue = parser->data;
    struct head *request = &dialogue->request;
    bool paired = dialogue->in_value || !request->headers.length;

    if (dialogue->in_value)
        end_value(dialogue);
    if (!paired || request->headers.overflow || parser->http_major != 1 || parser->http_minor > 1)
        return head_refuse_malformed(dialogue->to, "it is not HTTP/1.0 or 1.1", dialogue->err);
    request->method = http_method_str(parser->method);
    request->minor_version = parser->http_minor;
    request->chunked = parser->flags & F_CHUNKED;
    request->has_body =
        request->chunked || (parser->flags & F_CONTENTLENGTH && parser->content_length);
    request->wants_upgrade = parser->upgrade;
    if (head_forward(request, dialogue->to, dialogue->out, dialogue->err) < 0)
        return FAIL;
    echo_free(dialogue->echo);
    dialogue->echo = echo_new(dialogue->to);
    dialogue->in_body = true;
    dialogue->asked_head = parser->method == HTTP_HEAD;
    dialogue->asked_connect = parser->method == HTTP_CONNECT;
    dialogue->asked_upgrade = request->wants_upgrade;
    expect_response(dialogue);
    return PARSE_BODY;
}

static int on_request_body(http_parser *parser, const char *bytes, size_t length)
{
    struct dialogue *dialogue = parser->data;

    if (!dialogue->request.chunked)
        return buf_append(dialogue->out, bytes, length);
    if (!length)
        return 0;
    buf_printf(dialogue->out, "%zx\r\n", length);
    buf_append(dialogue->out, bytes, length);
    return buf_puts(dialogue->out, "\r\n");
}

static int on_request_end(http_parser *parser)
{
    struct dialogue *dialogue = parser->data;

    if (dialogue->request.chunked)
        buf_puts(dialogue->out, "0\r\n\r\n");
    dialogue->in_body = false;
    head_release(&dialogue->request);
    dialogue->request = HEAD_INIT;
    http_parser_pause(parser, 1);
    return 0;
}

static const http_parser_settings request_callbacks = {
    .on_url = on_target,
    .on_header_field = on_name,
    .on_header_value = on_value,
    .on_headers_complete = on_request_head,
    .on_body = on_request_body,
    .on_message_complete = on_request_end,
};

ssize_t dialogue_upload(struct dialogue *dialogue, const char *bytes, size_t length,
                        struct buf *out, struct error *err)
{
    http_parser *parser = &dialogue->request_parser;
    size_t used;

    if (!dialogue->in_body && dialogue->response == RESPONSE_ENDLESS)
        return destination_fail(err,
                                "%s sent a response whose end is unknown, so its connection "
                                "can take no further request.",
                                dialogue->to->label);
    dialogue->out = out;
    dialogue->err = err;
    used = http_parser_execute(parser, &request_callbacks, bytes, length);
    if (parser->http_errno == HPE_CB_headers_complete)
        return -1;
    if (out->overflow)
        return head_refuse_malformed(dialogue->to, "it is too long", err);
    if (parser->http_errno == HPE_PAUSED)
        http_parser_init(parser, HTTP_REQUEST);
    else if (parser->http_errno != HPE_OK)
        return head_refuse_malformed(dialogue->to, http_errno_description(parser->http_errno), err);
    return (ssize_t)used;
}

static enum response_state state_after_head(const struct dialogue *dialogue,
                                            const http_parser *parser)
{
    unsigned status = parser->status_code;

    if (status == HTTP_STATUS_SWITCHING_PROTOCOLS)
        return dialogue->asked_upgrade ? RESPONSE_TUNNEL : RESPONSE_ENDLESS;
    if (status < HTTP_STATUS_OK)
        return RESPONSE_DUE;
    if (dialogue->asked_connect && status < HTTP_STATUS_MULTIPLE_CHOICES)
        return RESPONSE_TUNNEL;
    if (dialogue->asked_head || status == HTTP_STATUS_NO_CONTENT ||
        status == HTTP_STATUS_NOT_MODIFIED)
        return RESPONSE_NONE;
    if (parser->flags & F_CHUNKED)
        return RESPONSE_PARSING;
    if (!(parser->flags & F_CONTENTLENGTH))
        return RESPONSE_ENDLESS;
    return parser->content_length ? RESPONSE_COUNTED : RESPONSE_NONE;
}

/* The parser is left only chunked bodies, so that others can pass without being read. */
static int on_response_head(http_parser *parser)
{
    struct dialogue *dialogue = parser->data;

    dialogue->response = state_after_head(dialogue, parser);
    dialogue->remaining = parser->content_length;
    dialogue->in_chunks = dialogue->response == RESPONSE_PARSING;
    return dialogue->in_chunks ? PARSE_BODY : SKIP_BODY;
}

static int on_response_chunk(http_parser *parser, const char *bytes, size_t length)
{
    struct dialogue *dialogue = parser->data;

    if (dialogue->echo)
        echo_take(dialogue->echo, bytes, length);
    return 0;
}

static int on_response_end(http_parser *parser)
{
    struct dialogue *dialogue = parser->data;

    if (dialogue->in_chunks && dialogue->echo)
        echo_pass_chunk(dialogue->echo, true, dialogue->edited);
    if (dialogue->in_chunks)
        dialogue->response = RESPONSE_NONE;
    dialogue->in_chunks = false;
    http_parser_pause(parser, 1);
    return 0;
}

static const http_parser_settings response_callbacks = {
    .on_headers_complete = on_response_head,
    .on_body = on_response_chunk,
    .on_message_complete = on_response_end,
};

static size_t parse_response(struct dialogue *dialogue, const char *bytes, size_t length)
{
    http_parser *parser = &dialogue->response_parser;
    size_t used;

    dialogue->response = RESPONSE_PARSING;
    used = http_parser_execute(parser, &response_callbacks, bytes, length);
    if (parser->http_errno != HPE_OK && parser->http_errno != HPE_PAUSED)
        dialogue->response = RESPONSE_ENDLESS;
    if (dialogue->response == RESPONSE_DUE) /* that was an interim one */
        expect_response(dialogue);
    return used;
}

static size_t follow_response(struct dialogue *dialogue, const char *bytes, size_t length)
{
    switch (dialogue->response) {
    case RESPONSE_DUE:
    case RESPONSE_PARSING:
        return parse_response(dialogue, bytes, length);
    case RESPONSE_COUNTED:
        length = length < dialogue->remaining ? length : dialogue->remaining;
        dialogue->remaining -= length;
        if (!dialogue->remaining)
            dialogue->response = RESPONSE_NONE;
        return length;
    case RESPONSE_NONE: /* some servers send a blank line too many */
        if (*bytes != '\r' && *bytes != '\n')
            dialogue->response = RESPONSE_ENDLESS;
        return 1;
    default:
        return length;
    }
}

void dialogue_download(struct dialogue *dialogue, const char *bytes, size_t length)
{
    if (!bytes)
        follow_response(dialogue, "", length);
    for (size_t used = 0; bytes && used < length;)
        used += follow_response(dialogue, bytes + used, length - used);
}

bool dialogue_edits(const struct dialogue *dialogue)
{
    return dialogue->echo != NULL;
}

/*
 * A head is taken line by line, so that no piece is part head and part chunks. Once the chunks have
 * made no sense, nothing more passes.
 */
static size_t edit_piece(struct dialogue *dialogue, const char *bytes, size_t length)
{
    enum response_state before = dialogue->response;
    bool in_chunks = dialogue->in_chunks;
    bool in_head = !in_chunks && (before == RESPONSE_DUE || before == RESPONSE_PARSING);
    const char *line_end = in_head ? memchr(bytes, '\n', length) : NULL;
    size_t used =
        follow_response(dialogue, bytes, line_end ? (size_t)(line_end - bytes) + 1 : length);

    if (in_chunks)
        return used;
    echo_take(dialogue->echo, bytes, used);
    if (dialogue->in_chunks || (before != RESPONSE_NONE && dialogue->response == RESPONSE_NONE))
        echo_pass(dialogue->echo, true, dialogue->edited);
    return used;
}

void dialogue_edit(struct dialogue *dialogue, const char *bytes, size_t length, bool last,
                   struct buf *out)
{
    dialogue->edited = out;
    for (size_t used = 0; used < length;)
        used += edit_piece(dialogue, bytes + used, length - used);
    if (dialogue->in_chunks)
        echo_pass_chunk(dialogue->echo, false, out);
    else
        echo_pass(dialogue->echo, last || dialogue->response == RESPONSE_TUNNEL, out);
}

size_t dialogue_unseen(const struct dialogue *dialogue)
{
    if (dialogue->response == RESPONSE_COUNTED)
        return dialogue->remaining;
    return dialogue->response == RESPONSE_ENDLESS ? SIZE_MAX : 0;
}

bool dialogue_asked_connect(const struct dialogue *dialogue)
{
    return dialogue->asked_connect;
}

enum dialogue_turn dialogue_turn(const struct dialogue *dialogue)
{
    if (dialogue->in_body || dialogue->response == RESPONSE_NONE ||
        dialogue->response == RESPONSE_ENDLESS)
        return DIALOGUE_CLIENT;
    return dialogue->response == RESPONSE_TUNNEL ? DIALOGUE_TUNNEL : DIALOGUE_SERVER;
}

bool dialogue_can_answer(const struct dialogue *dialogue)
{
    return dialogue->response == RESPONSE_DUE ||
           (dialogue->response == RESPONSE_NONE && !dialogue->in_body);
}

struct dialogue *dialogue_new(const struct destination *to)
{
    struct dialogue *dialogue = NEW(struct dialogue);

    dialogue->to = to;
    dialogue->request = HEAD_INIT;
    http_parser_init(&dialogue->request_parser, HTTP_REQUEST);
    dialogue->request_parser.data = dialogue->response_parser.data = dialogue;
    return dialogue;
}

void dialogue_free(struct dialogue *dialogue)
{
    if (!dialogue)
        return;
    head_release(&dialogue->request);
    echo_free(dialogue->echo);
    free(dialogue);
}
