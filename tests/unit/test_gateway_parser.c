/* Whichever library parses HTTP, these must hold. */
#include "egress_support.h"

#include "alcove/base/text.h"
#include "alcove/gateway/inspect/http1_parser.h"

#define CHUNKED "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"

static void take(void *text, const char *bytes, size_t length)
{
    buf_append(text, bytes, length);
}

static void write_head(const struct http_head *head, struct buf *text)
{
    if (head->method)
        buf_printf(text, "%s %s", head->method, buf_text(&head->target));
    else
        buf_printf(text, "%d", head->status);
    for (struct http_head_header header = {0}; http_head_next(head, &header);)
        buf_printf(text, " %s=%s", header.name, header.value);
    buf_puts(text, " | ");
}

/* "HEAD | BODY", and then " | " and what was left unread if the message has ended. NULL if refused.
 */
static char *read_in_pieces(enum http1_parser_kind kind, const char *message, size_t piece)
{
    AUTO_BUF struct buf text = BUF_INIT(1U << 20);
    struct http1_parser *parser = http1_parser_new(kind);
    const char *end = strchr(message, '\0');
    ssize_t used = 0;

    while (used >= 0 && message < end && !http1_parser_has_ended(parser)) {
        size_t length = (size_t)(end - message) < piece ? (size_t)(end - message) : piece;

        if (http1_parser_head(parser)) {
            used = http1_parser_read_body(parser, message, length, take, &text);
        } else {
            used = http1_parser_read_head(parser, message, length);
            if (http1_parser_head(parser))
                write_head(http1_parser_head(parser), &text);
        }
        message += used > 0 ? used : 0;
    }
    if (used >= 0 && http1_parser_has_ended(parser))
        buf_printf(&text, " | %s", message);
    assert_true((used < 0) == (http1_parser_fault(parser) != NULL));
    http1_parser_free(parser);
    return used < 0 ? NULL : mem_strdup(buf_text(&text));
}

static void expect(enum http1_parser_kind kind, const char *message, const char *expected)
{
    static const size_t pieces[] = {1, 2, 3, 7, 4096, 65536};

    for (size_t i = 0; i < COUNT_OF(pieces); i++) {
        AUTO_FREE char *text = read_in_pieces(kind, message, pieces[i]);

        assert_string_equal(text ? text : "refused", expected);
    }
}

static void a_request_is_read_as_clients_write_it_and_no_further(void **state)
{
    (void)state;
    expect(HTTP1_PARSER_REQUEST, "GET /a HTTP/1.1\r\nA:\r\nB:  b c \t\r\nC: \r\n\r\nnext",
           "GET /a A= B=b c C= |  | next");
    expect(HTTP1_PARSER_REQUEST, "\r\nGET /München?q=東京 HTTP/1.0\nA: é\n\nnext",
           "GET /München?q=東京 A=é |  | next");
    expect(HTTP1_PARSER_REQUEST, "PUT / HTTP/1.1\r\ncontent-length: 3\r\n\r\nabcnext",
           "PUT / content-length=3 | abc | next");
    expect(HTTP1_PARSER_REQUEST,
           "POST / HTTP/1.1\r\nTransfer-Encoding: Chunked\r\n\r\n"
           "2;x=y\r\nab\r\n1\r\nc\r\n0\r\nLate: 1\r\n\r\nnext",
           "POST / Transfer-Encoding=Chunked | abc | next");
    expect(HTTP1_PARSER_REQUEST, "CONNECT a.test:443 HTTP/1.1\r\n\r\nnext",
           "CONNECT a.test:443 |  | next");
    expect(HTTP1_PARSER_REQUEST,
           "POST / HTTP/1.1\r\nConnection: upgrade\r\nUpgrade: h2c\r\nContent-Length: 1\r\n\r\nab",
           "POST / Connection=upgrade Upgrade=h2c Content-Length=1 | a | b");
}

static void a_response_ends_by_its_length_or_its_chunks_or_never(void **state)
{
    (void)state;
    expect(HTTP1_PARSER_RESPONSE, "HTTP/1.0 404\nContent-Length: 2\n\nabnext",
           "404 Content-Length=2 | ab | next");
    expect(HTTP1_PARSER_RESPONSE, CHUNKED "2  \r\nab\r\n0\r\n\r\nnext",
           "200 Transfer-Encoding=chunked | ab | next");
    expect(HTTP1_PARSER_RESPONSE,
           "HTTP/1.1 200 OK\r\nTransfer-Encoding: gzip,\tchunked\t\r\n\r\n1\r\na\r\n0\r\n\nb",
           "200 Transfer-Encoding=gzip,\tchunked | a | b");
    expect(HTTP1_PARSER_RESPONSE, "HTTP/1.1 200 Très bien\r\n\r\nab", "200 | ab");
    expect(HTTP1_PARSER_RESPONSE,
           "HTTP/1.1 101 x\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\nab",
           "101 Connection=upgrade Upgrade=websocket | ab");
}

static void a_length_that_could_be_read_in_two_ways_is_refused(void **state)
{
    static const char both[] = "HTTP/1.1 200 OK\r\nContent-Length: 1\r\nTransfer-Encoding: chunked"
                               "\r\n\r\n2\r\nab\r\n0\r\n\r\n";
    static const char *const lengths[] = {
        "", "-1", "+1", "1 1", "0x1", "9999999999999999999", "1\r\nContent-Length: 2"};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        AUTO_FREE char *message =
            mem_printf("PUT / HTTP/1.1\r\nContent-Length: %s\r\n\r\nab", lengths[i]);

        expect(HTTP1_PARSER_REQUEST, message, "refused");
    }
    expect(HTTP1_PARSER_RESPONSE, both, "refused");
    expect(HTTP1_PARSER_LAX_RESPONSE, both,
           "200 Content-Length=1 Transfer-Encoding=chunked | ab | ");
    expect(HTTP1_PARSER_RESPONSE, CHUNKED "x\r\n", "refused");
}

static void a_head_that_servers_read_in_different_ways_is_refused(void **state)
{
    (void)state;
    expect(HTTP1_PARSER_REQUEST, "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\rX1\rXa",
           "refused");
    expect(HTTP1_PARSER_REQUEST, "GET / HTTP/1.1\r\nA: b\rHost: c\r\n\r\n", "refused");
    expect(HTTP1_PARSER_REQUEST, "GET /a HTé TP/1.1\r\n\r\n", "refused");
    expect(HTTP1_PARSER_REQUEST, "GET /a éHTTP/1.1\r\n\r\n", "refused");
    expect(HTTP1_PARSER_LAX_RESPONSE, "HTTP/1.1 200 OK\r\nTransfer-Encoding : chunked\r\n\r\n",
           "refused");
}

static void all_but_a_body_has_a_limit(void **state)
{
    static const char *const starts[] = {"HTTP/1.1 200 ", "HTTP/1.1 200 OK\r\nA: ", CHUNKED "1;",
                                         CHUNKED "0\r\nA: "};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        AUTO_FREE char *long_one = mem_printf("%s%0*d", starts[i], 2 * HTTP_HEAD_MAX_SIZE, 0);
        AUTO_FREE char *short_one = mem_printf("%s%0*d", starts[i], HTTP_HEAD_MAX_SIZE / 2, 0);

        expect(HTTP1_PARSER_RESPONSE, long_one, "refused");
        expect(HTTP1_PARSER_RESPONSE, short_one,
               text_starts(short_one, CHUNKED) ? "200 Transfer-Encoding=chunked | " : "");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_request_is_read_as_clients_write_it_and_no_further),
        cmocka_unit_test(a_response_ends_by_its_length_or_its_chunks_or_never),
        cmocka_unit_test(a_length_that_could_be_read_in_two_ways_is_refused),
        cmocka_unit_test(a_head_that_servers_read_in_different_ways_is_refused),
        cmocka_unit_test(all_but_a_body_has_a_limit),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
