#include "gateway/inspect/http_session.h"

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
    bool is_malformed;                /* a response could not be parsed */
    struct credential_redact *redact; /* NULL while responses pass unchanged */
    struct buf *edited;               /* valid within http_session_edit */
};

static int forward_head(struct http_session *session, struct http_head *request, struct buf *out,
                        struct error *err)
{
    if (http_head_forward(request, session->to, out, err) < 0)
        return -1;
    credential_redact_free(session->redact);
    session->redact = credential_redact_new(session->to);
    session->in_body = true;
    session->asked_head = text_equal(request->method, "HEAD");
    session->asked_connect = text_equal(request->method, "CONNECT");
    session->asked_upgrade = request->wants_upgrade;
    session->response = RESPONSE_DUE;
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
static ssize_t forward_body(struct http_session *session, const char *bytes, size_t length,
                            struct buf *out, struct error *err)
{
    struct http1_parser *parser = session->request_parser;
    bool chunked = http1_parser_head(parser)->chunked;
    ssize_t used =
        http1_parser_read_body(parser, bytes, length, chunked ? forward_chunk : forward_bytes, out);

    if (used < 0)
        return http_head_refuse_malformed(session->to, http1_parser_fault(parser), err);
    if (http1_parser_has_ended(parser)) {
        buf_puts(out, chunked ? "0\r\n\r\n" : "");
        http1_parser_free(TAKE(session->request_parser));
        session->in_body = false;
    }
    return out->overflow ? http_head_refuse_malformed(session->to, "it is too long", err) : used;
}

ssize_t http_session_upload(struct http_session *session, const char *bytes, size_t length,
                            struct buf *out, struct error *err)
{
    ssize_t of_head, of_body;
    struct http_head *request;

    if (session->in_body)
        return forward_body(session, bytes, length, out, err);
    if (session->response == RESPONSE_ENDLESS)
        return destination_fail(err,
                                "%s sent a response whose end is unknown, so its connection "
                                "can take no further request.",
                                session->to->label);
    if (!session->request_parser)
        session->request_parser = http1_parser_new(HTTP1_PARSER_REQUEST);
    of_head = http1_parser_read_head(session->request_parser, bytes, length);
    if (of_head < 0)
        return http_head_refuse_malformed(session->to, http1_parser_fault(session->request_parser),
                                          err);
    request = http1_parser_head(session->request_parser);
    if (!request)
        return of_head;
    if (forward_head(session, request, out, err) < 0)
        return -1;
    of_body = forward_body(session, bytes + of_head, length - (size_t)of_head, out, err);
    return of_body < 0 ? -1 : of_head + of_body;
}

static enum response_state state_after_head(const struct http_session *session,
                                            const struct http_head *head)
{
    if (head->status == 101)
        return session->asked_upgrade ? RESPONSE_TUNNEL : RESPONSE_ENDLESS;
    if (head->status < 200)
        return RESPONSE_DUE;
    if (session->asked_connect && head->status < 300)
        return RESPONSE_TUNNEL;
    if (session->asked_head || !http_head_status_has_body(head))
        return RESPONSE_NONE;
    if (head->chunked)
        return RESPONSE_PARSING;
    if (head->length < 0)
        return RESPONSE_ENDLESS;
    return head->length ? RESPONSE_COUNTED : RESPONSE_NONE;
}

/* The parser is left only chunked bodies, so that others can pass without being read. */
static ssize_t parse_response_head(struct http_session *session, const char *bytes, size_t length)
{
    ssize_t used = http1_parser_read_head(session->response_parser, bytes, length);
    const struct http_head *head = http1_parser_head(session->response_parser);

    if (head) {
        session->response = state_after_head(session, head);
        session->remaining = (uint64_t)head->length;
        session->in_chunks = session->response == RESPONSE_PARSING;
    }
    return used;
}

static void take_response_chunk(void *redact, const char *bytes, size_t length)
{
    if (redact)
        credential_redact_take(redact, bytes, length);
}

static ssize_t parse_response_chunks(struct http_session *session, const char *bytes, size_t length)
{
    struct http1_parser *parser = session->response_parser;
    ssize_t used =
        http1_parser_read_body(parser, bytes, length, take_response_chunk, session->redact);

    if (used >= 0 && http1_parser_has_ended(parser)) {
        if (session->redact)
            credential_redact_pass_chunk(session->redact, true, session->edited);
        session->response = RESPONSE_NONE;
        session->in_chunks = false;
    }
    return used;
}

static size_t parse_response(struct http_session *session, const char *bytes, size_t length)
{
    ssize_t used;

    if (session->response == RESPONSE_DUE)
        session->response_parser = http1_parser_new(HTTP1_PARSER_LAX_RESPONSE);
    session->response = RESPONSE_PARSING;
    used = session->in_chunks ? parse_response_chunks(session, bytes, length)
                              : parse_response_head(session, bytes, length);
    session->is_malformed = used < 0;
    if (session->is_malformed)
        session->response = RESPONSE_ENDLESS;
    if (session->response != RESPONSE_PARSING)
        http1_parser_free(TAKE(session->response_parser));
    return used < 0 ? length : (size_t)used;
}

static size_t track_response(struct http_session *session, const char *bytes, size_t length)
{
    switch (session->response) {
    case RESPONSE_DUE:
    case RESPONSE_PARSING:
        return parse_response(session, bytes, length);
    case RESPONSE_COUNTED:
        length = length < session->remaining ? length : session->remaining;
        session->remaining -= length;
        if (!session->remaining)
            session->response = RESPONSE_NONE;
        return length;
    case RESPONSE_NONE: /* some servers send a blank line too many */
        if (*bytes != '\r' && *bytes != '\n')
            session->response = RESPONSE_ENDLESS;
        return 1;
    default:
        return length;
    }
}

void http_session_download(struct http_session *session, const char *bytes, size_t length)
{
    if (!bytes)
        track_response(session, "", length);
    for (size_t used = 0; bytes && used < length;)
        used += track_response(session, bytes + used, length - used);
}

bool http_session_edits(const struct http_session *session)
{
    return session->redact != NULL;
}

/* No piece is part head and part chunks. */
static size_t edit_piece(struct http_session *session, const char *bytes, size_t length)
{
    enum response_state before = session->response;
    bool in_chunks = session->in_chunks;
    size_t used = track_response(session, bytes, length);

    if (in_chunks || session->is_malformed)
        return used;
    credential_redact_take(session->redact, bytes, used);
    if (session->in_chunks || (before != RESPONSE_NONE && session->response == RESPONSE_NONE))
        credential_redact_pass(session->redact, true, session->edited);
    return used;
}

bool http_session_edit(struct http_session *session, const char *bytes, size_t length, bool last,
                       struct buf *out)
{
    session->edited = out;
    for (size_t used = 0; used < length && !session->is_malformed;)
        used += edit_piece(session, bytes + used, length - used);
    if (session->is_malformed)
        return false;
    if (session->in_chunks)
        credential_redact_pass_chunk(session->redact, false, out);
    else
        credential_redact_pass(session->redact, last || session->response == RESPONSE_TUNNEL, out);
    return true;
}

size_t http_session_unseen(const struct http_session *session)
{
    if (session->response == RESPONSE_COUNTED)
        return session->remaining;
    return session->response == RESPONSE_ENDLESS ? SIZE_MAX : 0;
}

bool http_session_asked_connect(const struct http_session *session)
{
    return session->asked_connect;
}

enum http_session_turn http_session_turn(const struct http_session *session)
{
    if (session->in_body || session->response == RESPONSE_NONE ||
        session->response == RESPONSE_ENDLESS)
        return HTTP_SESSION_CLIENT;
    return session->response == RESPONSE_TUNNEL ? HTTP_SESSION_TUNNEL : HTTP_SESSION_SERVER;
}

bool http_session_can_answer(const struct http_session *session)
{
    return session->response == RESPONSE_DUE ||
           (session->response == RESPONSE_NONE && !session->in_body);
}

struct http_session *http_session_new(const struct destination *to)
{
    struct http_session *session = NEW(struct http_session);

    session->to = to;
    return session;
}

void http_session_free(struct http_session *session)
{
    if (!session)
        return;
    http1_parser_free(session->request_parser);
    http1_parser_free(session->response_parser);
    credential_redact_free(session->redact);
    free(session);
}
