#include "gateway/inspect/http_session.h"

#include <string.h>

#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/gateway/inspect/http1_parser.h"
#include "gateway/inspect/credential_redact.h"

enum response_state {
    RESPONSE_NONE,    /* none is due */
    RESPONSE_DUE,     /* not a byte of it has come */
    RESPONSE_PARSING, /* its head, or a chunked body */
    RESPONSE_COUNTED, /* a body of known length */
    RESPONSE_ENDLESS, /* it ends with the connection, or could not be understood */
    RESPONSE_TUNNEL,
};

struct http_session {
    const struct destination *to;

    struct http1_parser *request_parser; /* NULL between requests */
    bool in_body;

    struct http1_parser *response_parser; /* NULL unless it has more to read */
    enum response_state response;
    uint64_t remaining;
    bool asked_head;
    bool asked_connect;
    bool asked_upgrade;
    bool in_chunks;
    bool is_garbled;                /* a response could not be parsed */
    struct credential_redact *echo; /* NULL while responses pass unchanged */
    struct buf *edited;             /* valid within http_session_edit */
};

static int forward_head(struct http_session *dialogue, struct http_head *request, struct buf *out,
                        struct error *err)
{
    if (http_head_forward(request, dialogue->to, out, err) < 0)
        return -1;
    credential_redact_free(dialogue->echo);
    dialogue->echo = credential_redact_new(dialogue->to);
    dialogue->in_body = true;
    dialogue->asked_head = text_equal(request->method, "HEAD");
    dialogue->asked_connect = text_equal(request->method, "CONNECT");
    dialogue->asked_upgrade = request->wants_upgrade;
    dialogue->response = RESPONSE_DUE;
    return 0;
}

static void forward_bytes(void *out, const char *bytes, size_t length)
{
    buf_append(out, bytes, length);
}

static void forward_chunk(void *out, const char *bytes, size_t length)
{
    buf_printf(out, "%zx\r\n", length);
    buf_append(out, bytes, length);
    buf_puts(out, "\r\n");
}

/* Trailers are dropped: some servers take them for headers. */
static ssize_t forward_body(struct http_session *dialogue, const char *bytes, size_t length,
                            struct buf *out, struct error *err)
{
    struct http1_parser *parser = dialogue->request_parser;
    bool chunked = http1_parser_head(parser)->chunked;
    ssize_t used =
        http1_parser_read_body(parser, bytes, length, chunked ? forward_chunk : forward_bytes, out);

    if (used < 0)
        return http_head_refuse_malformed(dialogue->to, http1_parser_fault(parser), err);
    if (http1_parser_has_ended(parser)) {
        buf_puts(out, chunked ? "0\r\n\r\n" : "");
        http1_parser_free(TAKE(dialogue->request_parser));
        dialogue->in_body = false;
    }
    return out->overflow ? http_head_refuse_malformed(dialogue->to, "it is too long", err) : used;
}

ssize_t http_session_upload(struct http_session *dialogue, const char *bytes, size_t length,
                            struct buf *out, struct error *err)
{
    ssize_t of_head, of_body;
    struct http_head *request;

    if (dialogue->in_body)
        return forward_body(dialogue, bytes, length, out, err);
    if (dialogue->response == RESPONSE_ENDLESS)
        return destination_fail(err,
                                "%s sent a response whose end is unknown, so its connection "
                                "can take no further request.",
                                dialogue->to->label);
    if (!dialogue->request_parser)
        dialogue->request_parser = http1_parser_new(HTTP1_PARSER_REQUEST);
    of_head = http1_parser_read_head(dialogue->request_parser, bytes, length);
    if (of_head < 0)
        return http_head_refuse_malformed(dialogue->to,
                                          http1_parser_fault(dialogue->request_parser), err);
    request = http1_parser_head(dialogue->request_parser);
    if (!request)
        return of_head;
    if (forward_head(dialogue, request, out, err) < 0)
        return -1;
    of_body = forward_body(dialogue, bytes + of_head, length - (size_t)of_head, out, err);
    return of_body < 0 ? -1 : of_head + of_body;
}

static enum response_state state_after_head(const struct http_session *dialogue,
                                            const struct http_head *head)
{
    if (head->status == 101)
        return dialogue->asked_upgrade ? RESPONSE_TUNNEL : RESPONSE_ENDLESS;
    if (head->status < 200)
        return RESPONSE_DUE;
    if (dialogue->asked_connect && head->status < 300)
        return RESPONSE_TUNNEL;
    if (dialogue->asked_head || !http_head_status_has_body(head))
        return RESPONSE_NONE;
    if (head->chunked)
        return RESPONSE_PARSING;
    if (head->length < 0)
        return RESPONSE_ENDLESS;
    return head->length ? RESPONSE_COUNTED : RESPONSE_NONE;
}

/* The parser is left only chunked bodies, so that others can pass without being read. */
static ssize_t parse_response_head(struct http_session *dialogue, const char *bytes, size_t length)
{
    ssize_t used = http1_parser_read_head(dialogue->response_parser, bytes, length);
    const struct http_head *head = http1_parser_head(dialogue->response_parser);

    if (head) {
        dialogue->response = state_after_head(dialogue, head);
        dialogue->remaining = (uint64_t)head->length;
        dialogue->in_chunks = dialogue->response == RESPONSE_PARSING;
    }
    return used;
}

static void take_response_chunk(void *echo, const char *bytes, size_t length)
{
    if (echo)
        credential_redact_take(echo, bytes, length);
}

static ssize_t parse_response_chunks(struct http_session *dialogue, const char *bytes,
                                     size_t length)
{
    struct http1_parser *parser = dialogue->response_parser;
    ssize_t used =
        http1_parser_read_body(parser, bytes, length, take_response_chunk, dialogue->echo);

    if (used >= 0 && http1_parser_has_ended(parser)) {
        if (dialogue->echo)
            credential_redact_pass_chunk(dialogue->echo, true, dialogue->edited);
        dialogue->response = RESPONSE_NONE;
        dialogue->in_chunks = false;
    }
    return used;
}

static size_t parse_response(struct http_session *dialogue, const char *bytes, size_t length)
{
    ssize_t used;

    if (dialogue->response == RESPONSE_DUE)
        dialogue->response_parser = http1_parser_new(HTTP1_PARSER_LAX_RESPONSE);
    dialogue->response = RESPONSE_PARSING;
    used = dialogue->in_chunks ? parse_response_chunks(dialogue, bytes, length)
                               : parse_response_head(dialogue, bytes, length);
    dialogue->is_garbled = used < 0;
    if (dialogue->is_garbled)
        dialogue->response = RESPONSE_ENDLESS;
    if (dialogue->response != RESPONSE_PARSING)
        http1_parser_free(TAKE(dialogue->response_parser));
    return used < 0 ? length : (size_t)used;
}

static size_t follow_response(struct http_session *dialogue, const char *bytes, size_t length)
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

void http_session_download(struct http_session *dialogue, const char *bytes, size_t length)
{
    if (!bytes)
        follow_response(dialogue, "", length);
    for (size_t used = 0; bytes && used < length;)
        used += follow_response(dialogue, bytes + used, length - used);
}

bool http_session_edits(const struct http_session *dialogue)
{
    return dialogue->echo != NULL;
}

/* No piece is part head and part chunks. */
static size_t edit_piece(struct http_session *dialogue, const char *bytes, size_t length)
{
    enum response_state before = dialogue->response;
    bool in_chunks = dialogue->in_chunks;
    size_t used = follow_response(dialogue, bytes, length);

    if (in_chunks || dialogue->is_garbled)
        return used;
    credential_redact_take(dialogue->echo, bytes, used);
    if (dialogue->in_chunks || (before != RESPONSE_NONE && dialogue->response == RESPONSE_NONE))
        credential_redact_pass(dialogue->echo, true, dialogue->edited);
    return used;
}

bool http_session_edit(struct http_session *dialogue, const char *bytes, size_t length, bool last,
                       struct buf *out)
{
    dialogue->edited = out;
    for (size_t used = 0; used < length && !dialogue->is_garbled;)
        used += edit_piece(dialogue, bytes + used, length - used);
    if (dialogue->is_garbled)
        return false;
    if (dialogue->in_chunks)
        credential_redact_pass_chunk(dialogue->echo, false, out);
    else
        credential_redact_pass(dialogue->echo, last || dialogue->response == RESPONSE_TUNNEL, out);
    return true;
}

size_t http_session_unseen(const struct http_session *dialogue)
{
    if (dialogue->response == RESPONSE_COUNTED)
        return dialogue->remaining;
    return dialogue->response == RESPONSE_ENDLESS ? SIZE_MAX : 0;
}

bool http_session_asked_connect(const struct http_session *dialogue)
{
    return dialogue->asked_connect;
}

enum http_session_turn http_session_turn(const struct http_session *dialogue)
{
    if (dialogue->in_body || dialogue->response == RESPONSE_NONE ||
        dialogue->response == RESPONSE_ENDLESS)
        return HTTP_SESSION_CLIENT;
    return dialogue->response == RESPONSE_TUNNEL ? HTTP_SESSION_TUNNEL : HTTP_SESSION_SERVER;
}

bool http_session_can_answer(const struct http_session *dialogue)
{
    return dialogue->response == RESPONSE_DUE ||
           (dialogue->response == RESPONSE_NONE && !dialogue->in_body);
}

struct http_session *http_session_new(const struct destination *to)
{
    struct http_session *dialogue = NEW(struct http_session);

    dialogue->to = to;
    return dialogue;
}

void http_session_free(struct http_session *dialogue)
{
    if (!dialogue)
        return;
    http1_parser_free(dialogue->request_parser);
    http1_parser_free(dialogue->response_parser);
    credential_redact_free(dialogue->echo);
    free(dialogue);
}
