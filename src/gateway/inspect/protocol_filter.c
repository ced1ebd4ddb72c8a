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

#define MAX_HELD (2 * TLS_SNI_MAX_SIZE) /* leaves room for the records' headers */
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
    struct buf held;
    struct buf early; /* the start of `held`, which went out while the state was UNDECIDED */
    size_t gathered;  /* the bytes of `held` whose records are in `hello` */
    struct buf hello;
    uint8_t reply[TLS_SNI_REPLY_SIZE];
    size_t reply_length;
    struct http_session *dialogue;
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

static void release(struct protocol_filter *screen, size_t length, struct buf *out)
{
    buf_append(out, screen->held.data, length);
    buf_consume(&screen->held, length);
}

static int pass_undecided(struct protocol_filter *screen, struct buf *out)
{
    const char *bytes = screen->held.data;
    size_t length = screen->held.length;
    size_t known = screen->early.length;
    size_t blanks = strspn(bytes, BLANKS "\n");

    if (blanks) { /* servers skip these before a request */
        release(screen, blanks, out);
        return 1;
    }
    if (length == known)
        return 0;
    /* From change_cipher_spec to application_data. */
    if (bytes[0] >= TLS_SNI_RECORD_HANDSHAKE - 2 && bytes[0] <= TLS_SNI_RECORD_HANDSHAKE + 1)
        screen->state = recognise_tls((const uint8_t *)bytes, length);
    else
        screen->state = recognise_http(bytes, length, known);
    if (screen->state == HTTP)
        screen->dialogue = http_session_new(screen->to);
    if (screen->state == UNDECIDED) {
        buf_append(out, bytes + known, length - known);
        buf_append(&screen->early, bytes + known, length - known);
    }
    return 1;
}

static int refuse_hello(const struct protocol_filter *screen, struct error *err)
{
    return egress_refuse(err,
                         "The gateway could not tell which host a TLS handshake with %s was "
                         "for, because its ClientHello was malformed or too long.",
                         screen->to->label);
}

static int pass_hello(struct protocol_filter *screen, struct buf *out, struct error *err)
{
    const uint8_t *record = (const uint8_t *)screen->held.data + screen->gathered;
    size_t size = tls_sni_record_size(record, screen->held.length - screen->gathered);
    enum tls_sni_status status;
    struct host name;

    if (!size)
        return screen->held.length > MAX_HELD ? refuse_hello(screen, err) : 0;
    if (screen->state == HELLO_AGAIN && !screen->gathered &&
        record[0] != TLS_SNI_RECORD_HANDSHAKE) {
        release(screen, size, out);
        return 1;
    }
    screen->gathered += size;
    status = tls_sni_add_record(&screen->hello, record, size, &name);
    if (status == TLS_SNI_INCOMPLETE)
        return 1;
    if (status == TLS_SNI_MALFORMED)
        return refuse_hello(screen, err);
    if (status == TLS_SNI_NAMED &&
        destination_check_mention(screen->to, &name, screen->to->port, err) < 0)
        return -1;
    release(screen, screen->gathered, out);
    buf_release(&screen->hello);
    screen->gathered = 0;
    screen->state = screen->state == HELLO ? HELLO_SENT : OPEN;
    return 1;
}

static int pass_http(struct protocol_filter *screen, struct buf *out, struct error *err)
{
    ssize_t used;

    if (http_session_turn(screen->dialogue) == HTTP_SESSION_SERVER)
        return 0;
    used = http_session_upload(screen->dialogue, screen->held.data, screen->held.length, out, err);
    if (used < 0)
        return -1;
    buf_consume(&screen->held, (size_t)used);
    return 1;
}

static int pass_known(struct protocol_filter *screen, struct buf *out, struct error *err)
{
    switch (screen->state) {
    case HELLO:
    case HELLO_AGAIN:
        return pass_hello(screen, out, err);
    case HTTP:
        return pass_http(screen, out, err);
    case NEARLY_HTTP:
        return http_head_refuse_malformed(screen->to, "it is not HTTP/1.0 or 1.1", err);
    case OPEN:
        release(screen, screen->held.length, out);
        return 1;
    default:
        return 0;
    }
}

/* The first checked output must begin with the early bytes, which the server already has. */
static int pass_after_early(struct protocol_filter *screen, struct buf *out, struct error *err)
{
    AUTO_BUF struct buf first = BUF_INIT(PROTOCOL_FILTER_MAX_OUTPUT);
    size_t sent = screen->early.length;
    int status = pass_known(screen, &first, err);

    if (status < 0 || !first.length)
        return status;
    if (first.length < sent || memcmp(first.data, screen->early.data, sent) != 0)
        return http_head_refuse_malformed(screen->to, "its first line is oddly spaced", err);
    buf_append(out, first.data + sent, first.length - sent);
    buf_release(&screen->early);
    return status;
}

/* A server that says yes to everything has agreed to CONNECT too, and still speaks HTTP. */
static void leave_http(struct protocol_filter *screen)
{
    screen->state = http_session_asked_connect(screen->dialogue) ? UNDECIDED : OPEN;
    http_session_free(TAKE(screen->dialogue));
}

int protocol_filter_pass(struct protocol_filter *screen, struct buf *out, struct error *err)
{
    if (screen->state == HTTP && http_session_turn(screen->dialogue) == HTTP_SESSION_TUNNEL)
        leave_http(screen);
    if (!screen->held.length) {
        buf_release(&screen->held);
        return 0;
    }
    if (screen->state == UNDECIDED)
        return pass_undecided(screen, out);
    return screen->early.length ? pass_after_early(screen, out, err) : pass_known(screen, out, err);
}

void protocol_filter_add(struct protocol_filter *screen, const char *bytes, size_t length)
{
    buf_append(&screen->held, bytes, length);
}

bool protocol_filter_is_waiting(const struct protocol_filter *screen)
{
    return screen->held.length &&
           (screen->state == HELLO_SENT ||
            (screen->state == HTTP && http_session_turn(screen->dialogue) == HTTP_SESSION_SERVER));
}

bool protocol_filter_is_done(const struct protocol_filter *screen)
{
    return screen->state == OPEN && !screen->held.length;
}

size_t protocol_filter_unseen(const struct protocol_filter *screen)
{
    if (screen->state == HTTP)
        return http_session_unseen(screen->dialogue);
    return screen->state == HELLO_SENT ? 0 : SIZE_MAX;
}

static void read_reply(struct protocol_filter *screen, const char *bytes, size_t length)
{
    size_t room = sizeof(screen->reply) - screen->reply_length;
    size_t taken = length < room ? length : room;

    memcpy(screen->reply + screen->reply_length, bytes, taken);
    screen->reply_length += taken;
    if (screen->reply[0] != TLS_SNI_RECORD_HANDSHAKE)
        screen->state = OPEN;
    else if (taken == room)
        screen->state = tls_sni_is_retry_request(screen->reply) ? HELLO_AGAIN : OPEN;
}

void protocol_filter_download(struct protocol_filter *screen, const char *bytes, size_t length)
{
    if (screen->state == HTTP)
        http_session_download(screen->dialogue, bytes, length);
    else if (screen->state == HELLO_SENT)
        read_reply(screen, bytes, length);
}

bool protocol_filter_edits(const struct protocol_filter *screen)
{
    return screen->state == HTTP && http_session_edits(screen->dialogue);
}

bool protocol_filter_edit(struct protocol_filter *screen, const char *bytes, size_t length,
                          bool last, struct buf *out)
{
    return http_session_edit(screen->dialogue, bytes, length, last, out);
}

bool protocol_filter_can_answer(const struct protocol_filter *screen)
{
    return screen->state == HTTP && http_session_can_answer(screen->dialogue);
}

struct protocol_filter *protocol_filter_new(const struct destination *to)
{
    struct protocol_filter *screen = NEW(struct protocol_filter);

    screen->to = to;
    screen->held = screen->early = screen->hello = BUF_INIT(MAX_HELD + PROTOCOL_FILTER_MAX_INPUT);
    if (to->governed || to->proxy_headers) {
        screen->state = HTTP;
        screen->dialogue = http_session_new(to);
    }
    return screen;
}

void protocol_filter_free(struct protocol_filter *screen)
{
    if (!screen)
        return;
    http_session_free(screen->dialogue);
    buf_release(&screen->held);
    buf_release(&screen->early);
    buf_release(&screen->hello);
    free(screen);
}
