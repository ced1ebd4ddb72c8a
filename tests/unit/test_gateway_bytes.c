/* The parts of the gateway that read a sandbox's bytes, without sockets. */
#include "egress_support.h"

#include "alcove/base/text.h"
#include "alcove/gateway/fetch/fetch_name.h"
#include "gateway/dns/dns.h"
#include "gateway/dns/fake_ip.h"
#include "gateway/inspect/protocol_filter.h"
#include "gateway/inspect/tls_sni.h"

#define POLICY                                                      \
    "{'allow': ['a.test', 'b.test', 'ruled.test'], 'http_rules': [" \
    "{'host': 'ruled.test', 'action': 'deny', 'path': '/no'},"      \
    "{'host': 'ruled.test:80', 'headers': [{'name': 'X-Key', 'value': 'real'}]}]}"
#define GET(host) "GET / HTTP/1.1\r\nHost: " host "\r\n\r\n"
#define OK "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
#define UPGRADE(to) "GET / HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: " to "\r\n\r\n"

/* One connection, as the relay would drive it. */
struct wire {
    struct egress *policy;
    struct destination to;
    struct protocol_filter *filter;
    struct buf out; /* all that reached the server */
    bool refused;
    struct error err;
};

static struct wire *wire_to(const char *name)
{
    struct wire *wire = NEW(struct wire);
    struct host host = host_of(name);

    wire->policy = policy_of(POLICY);
    destination_init(&wire->to, wire->policy, &host, 80);
    wire->filter = protocol_filter_new(&wire->to);
    wire->out = BUF_INIT(PROTOCOL_FILTER_MAX_OUTPUT);
    return wire;
}

static void wire_free(struct wire *wire)
{
    protocol_filter_free(wire->filter);
    egress_free(wire->policy);
    buf_release(&wire->out);
    free(wire);
}
DEFINE_AUTO(struct wire *, wire_free);
#define AUTO_WIRE AUTO(wire_free) struct wire *

static void pass(struct wire *wire)
{
    int status = !wire->refused;

    while (status > 0)
        status = protocol_filter_pass(wire->filter, &wire->out, &wire->err);
    wire->refused |= status < 0;
}

static void send_in_pieces(struct wire *wire, const char *bytes, size_t length, size_t piece)
{
    for (size_t at = 0; at < length && !wire->refused; at += piece) {
        protocol_filter_add(wire->filter, bytes + at, length - at < piece ? length - at : piece);
        pass(wire);
    }
}

static void client_says(struct wire *wire, const char *text)
{
    send_in_pieces(wire, text, strlen(text), PROTOCOL_FILTER_MAX_INPUT);
}

static void server_sends(struct wire *wire, const char *bytes, size_t length)
{
    for (size_t at = 0; at < length; at++)
        protocol_filter_download(wire->filter,
                                 protocol_filter_unseen(wire->filter) ? NULL : bytes + at, 1);
    pass(wire);
}

static void server_says(struct wire *wire, const char *text)
{
    server_sends(wire, text, strlen(text));
}

static void assert_passed(const struct wire *wire, const char *expected)
{
    if (wire->refused)
        fail_msg("%s", wire->err.detail);
    assert_string_equal(buf_text(&wire->out), expected);
}

static void other_protocols_pass_at_once_and_unchanged(void **state)
{
    static const char *const openings[] = {"PING",
                                           "\x16",
                                           "\r\n",
                                           "SSH-2.0-x\r\nHost: c.test HTTP/1.1\r\n",
                                           "{\"v\": \"HTTP/1.1\"}\n",
                                           "GET key\r\n",
                                           "OPTIONS rtsp://a.test/ RTSP/1.0\r\n",
                                           "0\x25\x02\x01\x01\x04\x0bHTTP/a.test",
                                           "\x16\x01\x02\x03\x04\x05\x06"};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(openings); i++) {
        AUTO_WIRE wire = wire_to("a.test");

        send_in_pieces(wire, openings[i], strlen(openings[i]), 1);
        assert_passed(wire, openings[i]);
    }
}

static void a_request_is_judged_alike_however_it_is_split(void **state)
{
    static const char allowed[] = "\r\nPOST /x HTTP/1.1\r\nHost: B.test.:80\r\nEmpty: \r\n"
                                  "Content-Length: 3\r\n\r\nabc";
    static const char *const refused[] = {
        GET("c.test"),
        GET("ruled.test"),
        GET("203.0.113.9"),
        GET("a.test\r\nHost: c.test"),
        GET("a.test@c.test"),
        GET("a.test\r\nHost : c.test"),
        "GET http://c.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n",
        "GET http://c.test/\r\n\r\n",
        "GET http:\xa0//c.test:80/x://a.test/ HTTP/1.1\r\n\r\n",
        "GET /\r\nHost: c.test\r\n\r\n",
        "POST\t/ RTSP/1.0\r\nHost: c.test\r\n\r\n",
        "GET\t/?\x01 HTTP/1.1\r\nHost: c.test\r\n\r\n",
        "CONNECT c.test:443 HTTP/1.1\r\n\r\n",
        "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\nc.test",
        "get / http/1.1\r\nHost: c.test\r\n\r\n",
        GET("a.test\r\nContent-Length: 6\r\nTransfer-Encoding: chunked") "c.test",
        GET("a.test\r\nTransfer-Encoding: gzip, chunked") "c.test",
    };

    (void)state;
    for (size_t piece = 1; piece < 100; piece++) {
        AUTO_WIRE good = wire_to("a.test");

        send_in_pieces(good, allowed, strlen(allowed), piece);
        assert_passed(good, allowed);
        for (size_t i = 0; i < COUNT_OF(refused); i++) {
            AUTO_WIRE wire = wire_to("a.test");

            send_in_pieces(wire, refused[i], strlen(refused[i]), piece);
            if (!wire->refused || strpbrk(buf_text(&wire->out), "\n") ||
                strstr(buf_text(&wire->out), "c.test/"))
                fail_msg("%s in pieces of %zu", refused[i], piece);
        }
    }
}

static void every_request_waits_for_the_response_before_it_and_is_checked(void **state)
{
    static const char *const responses[] = {
        OK,
        "HTTP/1.1 100 Continue\r\n\r\n" OK,
        "HTTP/1.1 304 Not Modified\r\nContent-Length: 9\r\n\r\n",
        "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n",
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(responses); i++) {
        AUTO_WIRE wire = wire_to("a.test");

        client_says(wire, GET("a.test") GET("b.test") GET("c.test"));
        assert_passed(wire, GET("a.test"));
        server_says(wire, responses[i]);
        assert_passed(wire, GET("a.test") GET("b.test"));
        server_says(wire, responses[i]);
        assert_true(wire->refused && protocol_filter_can_answer(wire->filter));
        assert_mentions(wire->err.detail, "\"c.test:80\"");
    }
}

static void a_connection_leaves_http_only_when_the_server_agrees(void **state)
{
    AUTO_WIRE agreed = wire_to("a.test");
    AUTO_WIRE declined = wire_to("a.test");
    AUTO_WIRE second_http = wire_to("a.test");

    (void)state;
    client_says(agreed, UPGRADE("websocket") "\x81\x01x");
    assert_passed(agreed, UPGRADE("websocket"));
    server_says(agreed, "HTTP/1.1 101 Switching Protocols\r\n\r\n");
    assert_passed(agreed, UPGRADE("websocket") "\x81\x01x");
    assert_true(protocol_filter_is_done(agreed->filter));

    client_says(declined, UPGRADE("websocket") GET("c.test"));
    server_says(declined, OK);
    assert_true(declined->refused);

    client_says(second_http, UPGRADE("h2c"));
    assert_passed(second_http, "GET / HTTP/1.1\r\nConnection: Upgrade\r\n\r\n");
}

static void a_ruled_host_gets_a_rewritten_request_and_nothing_else(void **state)
{
    AUTO_WIRE wire = wire_to("ruled.test");
    AUTO_WIRE other = wire_to("ruled.test");

    (void)state;
    client_says(wire, "PUT http://ruled.test/a HTTP/1.1\nx_key: mine\nX-HTTP-Method: DELETE\n"
                      "Transfer-Encoding: chunked\n\n1;x=y\r\na\r\n0\r\nX-Key: late\r\n\r\n");
    assert_passed(wire, "PUT /a HTTP/1.1\r\nHost: ruled.test:80\r\nTransfer-Encoding: chunked\r\n"
                        "X-Key: real\r\n\r\n1\r\na\r\n0\r\n\r\n");
    client_says(other, "SSH-2.0-x\r\n");
    assert_true(other->refused && !other->out.length);
}

static void a_body_that_a_server_may_ignore_ends_the_connection(void **state)
{
    AUTO_WIRE wire = wire_to("a.test");

    (void)state;
    client_says(wire, "GET / HTTP/1.1\r\nConnection: keep-alive\r\nContent-Length: 1\r\n\r\nx");
    assert_passed(wire, "GET / HTTP/1.1\r\nContent-Length: 1\r\nConnection: close\r\n\r\nx");
}

static void a_first_line_too_long_to_hold_passes_only_if_it_is_no_request(void **state)
{
    static const char *const starts[] = {"120 <34>1 syslog", "POST /", "POST x://c.test/",
                                         "GET                                  /"};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        AUTO_WIRE wire = wire_to("a.test");
        AUTO_FREE char *text = mem_printf("%s%0150000d HTTP/1.1\r\n\r\n", starts[i], 0);

        client_says(wire, text);
        assert_int_equal(wire->refused, i > 0);
    }
}

static void a_connect_may_not_promise_a_body(void **state)
{
    AUTO_WIRE plain = wire_to("a.test");
    AUTO_WIRE promising = wire_to("a.test");

    (void)state;
    client_says(plain, "CONNECT b.test:80 HTTP/1.1\r\n\r\n");
    assert_passed(plain, "CONNECT b.test:80 HTTP/1.1\r\n\r\n");
    client_says(promising, "CONNECT b.test:80 HTTP/1.1\r\nContent-Length: 9\r\n\r\n");
    assert_true(promising->refused && !promising->out.length);
}

static void what_follows_a_connect_is_checked_too(void **state)
{
    static const char *const next[] = {"SSH-2.0-x\r\n", GET("b.test"), GET("c.test")};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(next); i++) {
        AUTO_WIRE wire = wire_to("a.test");

        client_says(wire, "CONNECT b.test:80 HTTP/1.1\r\n\r\n");
        server_says(wire, "HTTP/1.1 200 OK\r\n\r\n");
        client_says(wire, next[i]);
        assert_int_equal(wire->refused, i == 2);
        assert_int_equal(text_ends(buf_text(&wire->out), next[i]), i != 2);
    }
}

static void a_record_that_servers_skip_does_not_end_the_checks(void **state)
{
    static const char records[][8] = {"\x15\x03\x05\x00\x02\x01\x5a",
                                      "\x15\x09\x09\x00\x02\x01\x5a",
                                      "\x16\x09\x09\x00\x00\x16\x03"};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(records); i++) {
        AUTO_WIRE wire = wire_to("a.test");

        send_in_pieces(wire, records[i], sizeof(records[i]) - 1, PROTOCOL_FILTER_MAX_INPUT);
        assert_false(wire->out.length || protocol_filter_is_done(wire->filter));
    }
}

static void a_client_cannot_have_a_later_hop_strip_what_was_checked_or_added(void **state)
{
    static const char *const options[] = {"X-Key", "close,\tx_key , TE", "Host", "content-length",
                                          "TE\r\nConnection: Transfer-Encoding"};
    AUTO_WIRE ordinary = wire_to("ruled.test");

    (void)state;
    client_says(ordinary, GET("ruled.test\r\nConnection: keep-alive, X-Keys"));
    assert_passed(ordinary, GET("ruled.test\r\nConnection: keep-alive, X-Keys\r\nX-Key: real"));
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        AUTO_WIRE wire = wire_to("ruled.test");
        AUTO_FREE char *request = mem_printf(GET("ruled.test\r\nConnection: %s"), options[i]);

        client_says(wire, request);
        assert_true(wire->refused && !wire->out.length);
    }
}

static void the_proxy_is_not_asked_to_echo_its_password(void **state)
{
    AUTO_WIRE wire = wire_to("a.test");

    (void)state;
    wire->to.proxy_headers = "Proxy-Authorization: Basic eA==\r\n";
    protocol_filter_free(wire->filter);
    wire->filter = protocol_filter_new(&wire->to);
    client_says(wire, GET("a.test"));
    assert_mentions(buf_text(&wire->out), wire->to.proxy_headers);
    server_says(wire, OK);
    client_says(wire, "TRACE / HTTP/1.1\r\nMax-Forwards: 0\r\n\r\n");
    assert_true(wire->refused && !strstr(wire->out.data, "TRACE"));
}

static void put_number(struct buf *to, size_t number, int width)
{
    while (width--)
        buf_append(to, &(uint8_t){(uint8_t)(number >> 8 * width)}, 1);
}

/* A ClientHello with a server name extension for each name, in records of at most `most` bytes. */
static struct buf hello_for(const char *const *names, size_t most)
{
    AUTO_BUF struct buf extensions = BUF_INIT(1024), message = BUF_INIT(1024);
    struct buf records = BUF_INIT(8192);

    for (; *names; names++) {
        put_number(&extensions, strlen(*names) + 5, 4);
        put_number(&extensions, strlen(*names) + 3, 2);
        put_number(&extensions, strlen(*names), 3);
        buf_puts(&extensions, *names);
    }
    put_number(&message, 1 << 24 | (43 + extensions.length), 4);
    buf_append(&message, (const char[41]){3, 3, [36] = 2, 0x13, 1, 1}, 41);
    put_number(&message, extensions.length, 2);
    buf_append(&message, extensions.data, extensions.length);
    for (size_t at = 0, size; at < message.length; at += size) {
        size = message.length - at < most ? message.length - at : most;
        put_number(&records, 0x160301, 3);
        put_number(&records, size, 2);
        buf_append(&records, message.data + at, size);
    }
    return records;
}

#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})

static bool hello_passes(struct wire *wire, const char *const *names, size_t record, size_t piece)
{
    AUTO_BUF struct buf hello = hello_for(names, record);
    size_t before = wire->out.length;

    send_in_pieces(wire, hello.data, hello.length, piece);
    if (wire->out.length - before <= TLS_SNI_RECORD_HEADER)
        return false;
    assert_int_equal(wire->out.length - before, hello.length);
    assert_memory_equal(wire->out.data + before, hello.data, hello.length);
    return true;
}

static void a_hello_is_judged_alike_however_it_is_split(void **state)
{
    const struct {
        const char *const *names;
        bool passes;
    } cases[] = {
        {NAMES("a.test"), true},  {NAMES("B.test"), true},      {NAMES(NULL), true},
        {NAMES("c.test"), false}, {NAMES("ruled.test"), false}, {NAMES("a.test", "c.test"), false},
    };
    uint64_t seed = 5;

    (void)state;
    for (size_t round = 0; round < 600; round++) {
        AUTO_WIRE wire = wire_to("a.test");
        size_t i = round % COUNT_OF(cases), record = 1 + draw(&seed, 80);

        assert_int_equal(hello_passes(wire, cases[i].names, record, 1 + draw(&seed, 80)),
                         cases[i].passes);
        assert_int_equal(wire->refused, !cases[i].passes);
    }
}

static void a_second_hello_is_checked_too(void **state)
{
    static const char retry[] = "\x16\x03\x03\x00\x58\x02\x00\x00\x54\x03\x03\xcf\x21\xad\x74\xe5"
                                "\x9a\x61\x11\xbe\x1d\x8c\x02\x1e\x65\xb8\x91\xc2\xa2\x11\x16\x7a"
                                "\xbb\x8c\x5e\x07\x9e\x09\xe2\xc8\xa8\x33\x9c";

    (void)state;
    for (int honest = 0; honest < 2; honest++) {
        AUTO_WIRE wire = wire_to("a.test");

        assert_true(hello_passes(wire, NAMES("a.test"), 99, 99));
        send_in_pieces(wire, "\x14\x03\x03\x00\x01\x01", 6, 6);
        assert_false(hello_passes(wire, NAMES(honest ? "a.test" : "c.test"), 99, 99));
        server_sends(wire, retry, sizeof(retry) - 1);
        assert_int_equal(wire->refused, !honest);
        assert_int_equal(protocol_filter_is_done(wire->filter), honest);
    }
}

static void property_no_damage_to_a_request_gets_a_denied_host_through(void **state)
{
    static const char original[] = "POST /a HTTP/1.1\r\nHost: ruled.test\r\nTransfer-Encoding: "
                                   "chunked\r\n\r\n1\r\na\r\n0\r\n\r\n" GET("c.test");
    static const char damage[] = " \t\r\n:;0,\0\x80";
    uint64_t seed = 6;

    (void)state;
    for (int round = 0; round < 5000; round++) {
        AUTO_WIRE wire = wire_to("ruled.test");
        char text[sizeof(original)];

        memcpy(text, original, sizeof(text));
        text[draw(&seed, sizeof(text) - 1)] = DRAW_FROM(&seed, damage);
        send_in_pieces(wire, text, sizeof(text) - 1, 1 + draw(&seed, 200));
        server_says(wire, OK);
        if (strstr(buf_text(&wire->out), "\nHost: c.test"))
            fail_msg("%s", wire->out.data);
    }
}

static void a_query_gets_its_question_back_with_the_address(void **state)
{
    static const uint8_t question[] =
        "\x12\x34\x01\x00\0\x01\0\0\0\0\0\0\x01Q\x04test\0\0\x01\0\x01";
    struct address address = host_of("198.18.0.1").address;
    uint8_t reply[DNS_MAX_MESSAGE];
    struct dns_query query;
    size_t size = sizeof(question) - 1;

    (void)state;
    for (size_t cut = 0; cut < size; cut++)
        assert_true(!dns_parse(question, cut, &query) || query.code == DNS_MALFORMED);
    assert_true(dns_parse(question, size, &query));
    assert_string_equal(query.host.text, "q.test");
    assert_int_equal(dns_reply(&query, DNS_OK, &address, reply), size + 16);
    assert_memory_equal(reply, "\x12\x34\x81\x80\0\x01\0\x01\0\0\0\0\x01Q", 14);
    assert_memory_equal(reply + size + 12, "\xc6\x12\0\x01", 4);
    assert_false(dns_parse(reply, size + 16, &query));
}

static void a_forgotten_name_s_address_leads_to_no_other_name(void **state)
{
    struct fake_ips names = {0};
    struct address first = fake_ip_assign(&names, "first.test");
    struct address again = fake_ip_assign(&names, "first.test");

    (void)state;
    assert_true(address_equal(&first, &again));
    for (int i = 0; i < FAKE_IP_MAX; i++) {
        AUTO_FREE char *name = mem_printf("n%d.test", i);
        struct address address;

        assert_string_equal(fake_ip_find(&names, &first).text, "first.test");
        address = fake_ip_assign(&names, name);
        assert_string_equal(fake_ip_find(&names, &address).text, name);
    }
    assert_true(fake_ip_find(&names, &first).is_address);
    fake_ip_release(&names);
}

static void a_download_s_name_is_one_printable_component(void **state)
{
    static const char *const cases[][3] = {
        {NULL, "/a/Q3%20%E5%A0%B1%E5%91%8A.xlsx", "Q3 報告.xlsx"},
        {NULL, "/a/", "download"},
        {NULL, "/a%0Ab", "download"},
        {"inline", "/a.pdf", "a.pdf"},
        {"attachment; x=\";filename=no\"; FileName = \"a;\\\"b.csv\"", "/x", "a;\"b.csv"},
        {"attachment; filename=e.txt; filename*=UTF-8''%E2%82%AC.txt", "/x", "€.txt"},
        {"attachment; filename=caf\xe9.txt", "/x", "café.txt"},
        {"attachment; filename=\"../../.profile\"", "/x", "profile"},
        {"attachment; filename=..", "/x", "x"},
    };
    AUTO_FREE char *long_path = mem_printf("/%0300d.pdf", 0);
    char name[FETCH_NAME_SIZE];

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        fetch_name_choose(cases[i][0], cases[i][1], name);
        assert_string_equal(name, cases[i][2]);
    }
    fetch_name_choose(NULL, long_path, name);
    assert_true(strlen(name) == FETCH_NAME_SIZE - 1 && text_ends(name, "0.pdf"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(other_protocols_pass_at_once_and_unchanged),
        cmocka_unit_test(a_request_is_judged_alike_however_it_is_split),
        cmocka_unit_test(every_request_waits_for_the_response_before_it_and_is_checked),
        cmocka_unit_test(a_connection_leaves_http_only_when_the_server_agrees),
        cmocka_unit_test(a_ruled_host_gets_a_rewritten_request_and_nothing_else),
        cmocka_unit_test(a_body_that_a_server_may_ignore_ends_the_connection),
        cmocka_unit_test(a_connect_may_not_promise_a_body),
        cmocka_unit_test(what_follows_a_connect_is_checked_too),
        cmocka_unit_test(a_record_that_servers_skip_does_not_end_the_checks),
        cmocka_unit_test(a_client_cannot_have_a_later_hop_strip_what_was_checked_or_added),
        cmocka_unit_test(the_proxy_is_not_asked_to_echo_its_password),
        cmocka_unit_test(a_first_line_too_long_to_hold_passes_only_if_it_is_no_request),
        cmocka_unit_test(a_hello_is_judged_alike_however_it_is_split),
        cmocka_unit_test(a_second_hello_is_checked_too),
        cmocka_unit_test(property_no_damage_to_a_request_gets_a_denied_host_through),
        cmocka_unit_test(a_query_gets_its_question_back_with_the_address),
        cmocka_unit_test(a_forgotten_name_s_address_leads_to_no_other_name),
        cmocka_unit_test(a_download_s_name_is_one_printable_component),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
