/*
 * Until the protocol is known, bytes pass as they come: a client may be waiting for the answer to
 * a single one. Those early bytes are at most a TLS record's header or a part of a request line.
 */
#include "gateway/inspect/protocol_filter.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/egress/egress_http.h"
#include "alcove/gateway/inspect/http1_parser.h"
#include "alcove/gateway/inspect/http_head.h"
#include "gateway/inspect/http_session.h"
#include "gateway/inspect/tls_sni.h"

#define MAX_PENDING (2 * TLS_SNI_MAX_SIZE) /* leaves room for the records' headers */
#define HTTP_MARK "HTTP/"
#define BINARY_HEADER 8 /* the first bytes, in which a binary protocol shows itself */
#define BLANKS " \t\r\v\f"
#define SHORTEST_METHOD 3
#define ALERT_RECORD 21
#define ALERT_SIZE 2

enum state {
    UNDECIDED,
    HELLO,       /* gathering a ClientHello */
    HELLO_SENT,  /* until the server shows whether it wants another */
    HELLO_AGAIN, /* it does, and other records may come first */
    HTTP,
    NEARLY_HTTP, /* which is refused */
    OPEN,
};

struct protocol_filter {
    const struct destination *to;
    enum state state;
    struct buf pending;
    struct buf early; /* the start of `pending`, which went out while the state was UNDECIDED */
    size_t gathered;  /* the bytes of `pending` whose records are in `hello` */
    struct buf hello;
    uint8_t reply[TLS_SNI_REPLY_SIZE];
    size_t reply_length;
    struct http_session *session;
};

static enum state recognise_tls(const uint8_t *bytes, size_t length)
{
    if (length <= TLS_SNI_RECORD_HEADER)
        return UNDECIDED;
    if (bytes[1] == 3)
        return HELLO;
    /* Some servers take any version in the first record, and skip an alert or an empty one. */
    if (bytes[3] == 0 && bytes[4] == (bytes[0] == ALERT_RECORD ? ALERT_SIZE : 0))
        return HELLO;
    return bytes[0] == TLS_SNI_RECORD_HANDSHAKE && bytes[TLS_SNI_RECORD_HEADER] == 1 ? HELLO : OPEN;
}

/* No method has such a byte, and the header of most binary protocols does. */
static bool starts_binary(const char *line, size_t length)
{
    for (size_t at = 0; at < length && at < BINARY_HEADER && line[at] != ' '; at++) {
        if ((unsigned char)line[at] < '\t')
            return true;
        if (at >= SHORTEST_METHOD && strchr(BLANKS, line[at]))
            break;
    }
    return false;
}

static const char *second_word(const char *line)
{
    line += strcspn(line, BLANKS "\n");
    return line + strspn(line, BLANKS);
}

/* For a whole line with no HTTP version. Some servers read headers after it all the same. */
static bool is_bare_request(const char *line)
{
    const char *target = second_word(line);

    return http1_parser_knows_method(line, strcspn(line, BLANKS "\n")) &&
           (*target == '/' || strncasecmp(target, "http:", 5) == 0 ||
            strncasecmp(target, "https:", 6) == 0);
}

/* For a line that is too long to wait for its version. */
static bool may_be_request(const char *line)
{
    const char *target = second_word(line);

    if (!line[strcspn(line, BLANKS)])
        return false;
    return !*target || *target == '/' || *target == '*' ||
           (isalpha((unsigned char)*target) && target[strcspn(target, ":" BLANKS)] == ':');
}

/*
 * Anything that a lenient server might take for a request line counts as one. The first `known`
 * bytes were searched before.
 */
static enum state recognise_http(const char *line, size_t length, size_t known)
{
    size_t at = known > strlen(HTTP_MARK) ? known - strlen(HTTP_MARK) : 0;
    bool is_get = text_starts(line, "GET "); /* which needed no version in HTTP/0.9 */

    if (!egress_http_is_token(line, 1) || starts_binary(line, length))
        return OPEN;
    for (; at < length; at++) {
        if (line[at] == '\n')
            return is_bare_request(line) ? NEARLY_HTTP : OPEN;
        if (strncasecmp(line + at, HTTP_MARK, strlen(HTTP_MARK)) == 0 ||
            (is_get && text_starts(line + at, "://")))
            return HTTP;
    }
    if (length < HTTP_HEAD_MAX_SIZE)
        return UNDECIDED;
    return may_be_request(line) ? HTTP : OPEN;
}

static void release(struct protocol_filter *filter, size_t length, struct buf *out)
{
    buf_append(out, filter->pending.data, length);
    buf_consume(&filter->pending, length);
}

static int pass_undecided(struct protocol_filter *filter, struct buf *out)
{
    const char *bytes = filter->pending.data;
    size_t length = filter->pending.length;
    size_t known = filter->early.length;
    size_t blanks = strspn(bytes, BLANKS "\n");

    if (blanks) { /* servers skip these before a request */
        release(filter, blanks, out);
        return 1;
    }
    if (length == known)
        return 0;
    /* From change_cipher_spec to application_data. */
    if (bytes[0] >= TLS_SNI_RECORD_HANDSHAKE - 2 && bytes[0] <= TLS_SNI_RECORD_HANDSHAKE + 1)
        filter->state = recognise_tls((const uint8_t *)bytes, length);
    else
        filter->state = recognise_http(bytes, length, known);
    if (filter->state == HTTP)
        filter->session = http_session_new(filter->to);
    if (filter->state == UNDECIDED) {
        buf_append(out, bytes + known, length - known);
        buf_append(&filter->early, bytes + known, length - known);
    }
    return 1;
}

static int refuse_hello(const struct protocol_filter *filter, struct error *err)
{
    return egress_refuse(err,
                         "The gateway could not tell which host a TLS handshake with %s was "
                         "for, because its ClientHello was malformed or too long.",
                         filter->to->label);
}

static int pass_hello(struct protocol_filter *filter, struct buf *out, struct error *err)
{
    const uint8_t *record = (const uint8_t *)filter->pending.data + filter->gathered;
    size_t size = tls_sni_record_size(record, filter->pending.length - filter->gathered);
    enum tls_sni_status status;
    struct host name;

    if (!size)
        return filter->pending.length > MAX_PENDING ? refuse_hello(filter, err) : 0;
    if (filter->state == HELLO_AGAIN && !filter->gathered &&
        record[0] != TLS_SNI_RECORD_HANDSHAKE) {
        release(filter, size, out);
        return 1;
    }
    filter->gathered += size;
    status = tls_sni_add_record(&filter->hello, record, size, &name);
    if (status == TLS_SNI_INCOMPLETE)
        return 1;
    if (status == TLS_SNI_MALFORMED)
        return refuse_hello(filter, err);
    if (status == TLS_SNI_NAMED &&
        destination_check_mention(filter->to, &name, filter->to->port, err) < 0)
        return -1;
    release(filter, filter->gathered, out);
    buf_release(&filter->hello);
    filter->gathered = 0;
    filter->state = filter->state == HELLO ? HELLO_SENT : OPEN;
    return 1;
}

static int pass_http(struct protocol_filter *filter, struct buf *out, struct error *err)
{
    ssize_t used;

    if (http_session_turn(filter->session) == HTTP_SESSION_SERVER)
        return 0;
    used = http_session_upload(filter->session, filter->pending.data, filter->pending.length, out,
                               err);
    if (used < 0)
        return -1;
    buf_consume(&filter->pending, (size_t)used);
    return 1;
}

static int pass_known(struct protocol_filter *filter, struct buf *out, struct error *err)
{
    switch (filter->state) {
    case HELLO:
    case HELLO_AGAIN:
        return pass_hello(filter, out, err);
    case HTTP:
        return pass_http(filter, out, err);
    case NEARLY_HTTP:
        return http_head_refuse_malformed(filter->to, "it is not HTTP/1.0 or 1.1", err);
    case OPEN:
        release(filter, filter->pending.length, out);
        return 1;
    default:
        return 0;
    }
}

/* The first checked output must begin with the early bytes, which the server already has. */
static int pass_after_early(struct protocol_filter *filter, struct buf *out, struct error *err)
{
    AUTO_BUF struct buf first = BUF_INIT(PROTOCOL_FILTER_MAX_OUTPUT);
    size_t sent = filter->early.length;
    int status = pass_known(filter, &first, err);

    if (status < 0 || !first.length)
        return status;
    if (first.length < sent || memcmp(first.data, filter->early.data, sent) != 0)
        return http_head_refuse_malformed(filter->to, "its first line is oddly spaced", err);
    buf_append(out, first.data + sent, first.length - sent);
    buf_release(&filter->early);
    return status;
}

/* A server that says yes to everything has agreed to CONNECT too, and still speaks HTTP. */
static void leave_http(struct protocol_filter *filter)
{
    filter->state = http_session_asked_connect(filter->session) ? UNDECIDED : OPEN;
    http_session_free(TAKE(filter->session));
}

int protocol_filter_pass(struct protocol_filter *filter, struct buf *out, struct error *err)
{
    if (filter->state == HTTP && http_session_turn(filter->session) == HTTP_SESSION_TUNNEL)
        leave_http(filter);
    if (!filter->pending.length) {
        buf_release(&filter->pending);
        return 0;
    }
    if (filter->state == UNDECIDED)
        return pass_undecided(filter, out);
    return filter->early.length ? pass_after_early(filter, out, err) : pass_known(filter, out, err);
}

void protocol_filter_add(struct protocol_filter *filter, const char *bytes, size_t length)
{
    buf_append(&filter->pending, bytes, length);
}

bool protocol_filter_is_waiting(const struct protocol_filter *filter)
{
    return filter->pending.length &&
           (filter->state == HELLO_SENT ||
            (filter->state == HTTP && http_session_turn(filter->session) == HTTP_SESSION_SERVER));
}

bool protocol_filter_is_done(const struct protocol_filter *filter)
{
    return filter->state == OPEN && !filter->pending.length;
}

size_t protocol_filter_unseen(const struct protocol_filter *filter)
{
    if (filter->state == HTTP)
        return http_session_unseen(filter->session);
    return filter->state == HELLO_SENT ? 0 : SIZE_MAX;
}

static void read_reply(struct protocol_filter *filter, const char *bytes, size_t length)
{
    size_t room = sizeof(filter->reply) - filter->reply_length;
    size_t taken = length < room ? length : room;

    memcpy(filter->reply + filter->reply_length, bytes, taken);
    filter->reply_length += taken;
    if (filter->reply[0] != TLS_SNI_RECORD_HANDSHAKE)
        filter->state = OPEN;
    else if (taken == room)
        filter->state = tls_sni_is_retry_request(filter->reply) ? HELLO_AGAIN : OPEN;
}

void protocol_filter_download(struct protocol_filter *filter, const char *bytes, size_t length)
{
    if (filter->state == HTTP)
        http_session_download(filter->session, bytes, length);
    else if (filter->state == HELLO_SENT)
        read_reply(filter, bytes, length);
}

bool protocol_filter_edits(const struct protocol_filter *filter)
{
    return filter->state == HTTP && http_session_edits(filter->session);
}

bool protocol_filter_edit(struct protocol_filter *filter, const char *bytes, size_t length,
                          bool last, struct buf *out)
{
    return http_session_edit(filter->session, bytes, length, last, out);
}

bool protocol_filter_can_answer(const struct protocol_filter *filter)
{
    return filter->state == HTTP && http_session_can_answer(filter->session);
}

struct protocol_filter *protocol_filter_new(const struct destination *to)
{
    struct protocol_filter *filter = NEW(struct protocol_filter);

    filter->to = to;
    filter->pending = filter->early = filter->hello =
        BUF_INIT(MAX_PENDING + PROTOCOL_FILTER_MAX_INPUT);
    if (to->inspected || to->proxy_headers) {
        filter->state = HTTP;
        filter->session = http_session_new(to);
    }
    return filter;
}

void protocol_filter_free(struct protocol_filter *filter)
{
    if (!filter)
        return;
    http_session_free(filter->session);
    buf_release(&filter->pending);
    buf_release(&filter->early);
    buf_release(&filter->hello);
    free(filter);
}
