/* Decisions only: nothing here opens a socket. */
#include "egress_support.h"

#include "alcove/base/buf.h"
#include "alcove/base/text.h"
#include "alcove/egress/egress_http.h"

#define ROUNDS 20000

static char *normalise(const char *text, struct error *err)
{
    AUTO(egress_entry_release) struct egress_entry *entry = &(struct egress_entry){0};

    return egress_entry_parse(text, entry, err) < 0 ? NULL : egress_entry_format(entry);
}

static void pasted_entries_are_normalised(void **state)
{
    static const char *const cases[][2] = {
        {"Example.TEST.", "example.test"},
        {" https://Example.test/ \r\n", "example.test"},
        {"\xef\xbb\xbf\xc2\xa0git://example.test:9418", "example.test:9418"},
        {"https://*.example.test/*", "*.example.test"},
        {"*.Bücher.test:443", "*.xn--bcher-kva.test:443"},
        {"faß.test", "xn--fa-hia.test"},
        {"例え。テスト", "xn--r8jz45g.xn--zckzah"},
        {"my_mirror", "my_mirror"},
        {"192.0.2.1/32", "192.0.2.1"},
        {"10.0.0.0/8:5432", "10.0.0.0/8:5432"},
        {"0.0.0.0/0", "0.0.0.0/0"},
        {"::ffff:10.0.0.0/104", "10.0.0.0/8"},
        {"2001:DB8:0::1", "2001:db8::1"},
        {"http://[2001:db8::1]:8080/", "[2001:db8::1]:8080"},
        {"2001:db8::/32:443", "[2001:db8::/32]:443"},
        {"[2001:db8::/32]:443", "[2001:db8::/32]:443"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error err;
        AUTO_FREE char *normal = normalise(cases[i][0], &err);

        if (!normal)
            fail_msg("%s %s", cases[i][0], err.detail);
        assert_string_equal(normal, cases[i][1]);
    }
}

static void doubtful_entries_are_refused_with_the_right_spelling(void **state)
{
    static const char *const cases[][2] = {
        {"https://example.test/org/repo", "write \"example.test\""},
        {"example.test/2024", "write \"example.test\""},
        {"https://me:hunter2@example.test:8443", "write \"example.test:8443\""},
        {".example.test", "write \"*.example.test\""},
        {"10.1.2.3/8", "write \"10.0.0.0/8\""},
        {"*", "allow_public"},
    };
    static const char *const malformed[] = {
        "",           "a..test",  "a.test:0",     "a.test:65536", "a.test:",    "a.*.test",
        "*a.test",    "a b.test", "010.0.0.1",    "0x7f.1",       "2130706433", "10.0.0.0/33",
        "*.10.0.0.1", "[::1",     "fe80::1%eth0", "10.1",         "::/129",     "a.test,b.test"};
    struct error err;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_null(normalise(cases[i][0], &err));
        assert_mentions(err.detail, cases[i][1]);
        assert_null(strstr(err.detail, "hunter2"));
    }
    for (size_t i = 0; i < COUNT_OF(malformed); i++) {
        if (normalise(malformed[i], &err))
            fail_msg("%s was accepted", malformed[i]);
        assert_mentions(err.detail, "must be a name");
    }
}

static void hosts_from_programs_are_parsed_strictly(void **state)
{
    static const char *const refused[] = {"",         ".",       "a.test..",   "[a.test]", "::1",
                                          "[::1]x",   "a.test:", "a.test:8:8", "u@a.test", "a.0x1",
                                          "a.test/x", "é.test",  "[192.0.2.1]"};
    struct host host;
    uint16_t port;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        assert_false(host_parse_authority(refused[i], strlen(refused[i]), &host, &port));
    assert_false(host_parse("a.test\0b.test", 13, &host));
    assert_true(host_parse_authority("A.Test.:80", 10, &host, &port));
    assert_string_equal(host.text, "a.test");
    assert_int_equal(port, 80);
}

static void addresses_are_classed_by_where_they_end(void **state)
{
    static const char *const members[][16] = {
        [ADDRESS_PUBLIC] = {"203.0.113.9", "172.32.0.1", "100.128.0.1", "2001:db8::1",
                            "64:ff9b::203.0.113.9", "2002:cb00:7109::1"},
        [ADDRESS_PRIVATE] = {"10.0.0.1", "172.31.255.255", "192.168.0.1", "100.64.0.1",
                             "198.19.0.1", "240.0.0.1", "fd12::1", "fec0::1", "::ffff:10.0.0.1",
                             "64:ff9b::10.0.0.1", "64:ff9b:1::203.0.113.9",
                             "2002:a00:1::", "2001:0:1::1"},
        [ADDRESS_LINK_LOCAL] = {"169.254.169.254", "100.100.100.200", "168.63.129.16", "fe80::1",
                                "fd00:ec2::254", "::ffff:169.254.169.254", "64:ff9b::a9fe:a9fe"},
        [ADDRESS_LOOPBACK] = {"127.0.0.1", "127.9.9.9", "::1", "::ffff:127.0.0.1", "2002:7f00:1::"},
        [ADDRESS_UNUSABLE] = {"0.0.0.0", "0.1.2.3", "224.0.0.1", "255.255.255.255", "::", "ff02::1",
                              "::10.0.0.1"},
    };

    (void)state;
    for (size_t class = 0; class < COUNT_OF(members); class ++) {
        for (const char *const *text = members[class]; *text; text++) {
            struct host host = host_of(*text);

            if (address_classify(&host.address) != class)
                fail_msg("%s is in the wrong class", *text);
        }
    }
}

/* "own" marks the server's own address, and 8640 is the daemon's port. */
static int decide(const struct egress *policy, const char *asked, const char *reached, int port,
                  struct error *err)
{
    bool own = text_starts(reached, "own ");
    struct host host = host_of(asked);
    struct egress_target target = {host_of(reached + (own ? 4 : 0)).address, (uint16_t)port, own,
                                   port == 8640};

    if (egress_check_host(policy, &host, target.port, err) < 0)
        return -1;
    return egress_check_target(policy, &host, &target, err);
}

static void each_decision_names_the_setting_behind_it(void **state)
{
    static const struct {
        const char *policy, *asked, *reached;
        int port;
        const char *refusal;
    } cases[] = {
        {"{}", "pypi.org", "203.0.113.9", 443, NULL},
        {"{}", "a.test", "203.0.113.9", 443, "add \"a.test:443\" to network.allow"},
        {"{'allow': []}", "pypi.org", "203.0.113.9", 443, "network.allow"},
        {"{'default': 'none'}", "pypi.org", "203.0.113.9", 443, "network.default"},
        {"{'allow': ['a.test:443']}", "a.test", "203.0.113.9", 80, "a.test:80"},
        {"{'allow': ['a.test']}", "a.test", "10.0.0.1", 80, NULL},
        {"{'allow': ['a.test']}", "203.0.113.9", "203.0.113.9", 80, "203.0.113.9:80"},
        {"{'allow': ['203.0.113.0/24']}", "a.test", "203.0.113.9", 80, "a.test:80"},
        {"{'allow': ['*.a.test']}", "x.y.a.test", "203.0.113.9", 80, NULL},
        {"{'allow': ['*.a.test']}", "a.test", "203.0.113.9", 80, "network.allow"},
        {"{'allow': ['*.a.test']}", "x.a.test", "10.0.0.1", 80, "wildcards_reach_private"},
        {"{'allow': ['*.a.test', '10.0.0.0/8']}", "x.a.test", "10.0.0.1", 80, NULL},
        {"{'allow': ['*.a.test'], 'wildcards_reach_private': true}", "x.a.test", "10.0.0.1", 80,
         NULL},
        {"{'default': 'allow_public'}", "a.test", "203.0.113.9", 80, NULL},
        {"{'default': 'allow_public'}", "2001:db8::1", "2001:db8::1", 80, NULL},
        {"{'default': 'allow_public'}", "intranet", "203.0.113.9", 80, "network.allow"},
        {"{'default': 'allow_public', 'wildcards_reach_private': true}", "a.test", "10.0.0.1", 80,
         "private address"},
        {"{'default': 'allow_public'}", "a.test", "own 203.0.113.9", 80, "server's own address"},
        {"{'allow': ['a.test'], 'deny': ['203.0.113.0/24']}", "a.test", "203.0.113.9", 80,
         "network.deny"},
        {"{'allow': ['a.test'], 'deny': ['203.0.113.9']}", "a.test", "64:ff9b::203.0.113.9", 80,
         "network.deny"},
        {"{'allow': ['a.test'], 'deny': ['203.0.113.9:25', '::/0']}", "a.test", "203.0.113.9", 80,
         NULL},
        {"{'allow': ['::/0']}", "64:ff9b::a00:1", "64:ff9b::a00:1", 80, "network.allow"},
        {"{'allow': ['::/0']}", "64:ff9b::cb00:7109", "64:ff9b::cb00:7109", 80, NULL},
        {"{'allow': ['::/0', '10.0.0.0/8']}", "64:ff9b::a00:1", "64:ff9b::a00:1", 80, NULL},
        {"{'allow': ['64:ff9b::a00:1']}", "64:ff9b::a00:1", "64:ff9b::a00:1", 80, NULL},
        {"{'allow': ['a.test']}", "a.test", "169.254.169.254", 80, "link-local"},
        {"{'allow': ['0.0.0.0/0']}", "169.254.169.254", "169.254.169.254", 80, "link-local"},
        {"{'allow': ['169.254.0.0/15']}", "169.254.1.1", "169.254.1.1", 80, "link-local"},
        {"{'allow': ['192.0.0.192/26']}", "192.0.0.192", "192.0.0.192", 80, "link-local"},
        {"{'allow': ['169.254.0.0/16']}", "169.254.1.1", "169.254.1.1", 80, NULL},
        {"{'allow': ['a.test']}", "a.test", "127.0.0.1", 80, "server's own address"},
        {"{'allow': ['a.test', '127.0.0.1:80']}", "a.test", "127.0.0.1", 80, NULL},
        {"{'allow': ['10.0.0.0/8']}", "10.0.0.1", "own 10.0.0.1", 80, "exact address"},
        {"{'allow': ['10.0.0.1']}", "10.0.0.1", "own 10.0.0.1", 80, NULL},
        {"{'allow': ['10.0.0.1']}", "10.0.0.1", "own 10.0.0.1", 8640, "own port"},
        {"{'allow': ['10.0.0.1']}", "10.0.0.1", "10.0.0.1", 8640, NULL},
        {"{'allow': ['a.test', '0.0.0.0']}", "a.test", "0.0.0.0", 80, "single host"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_POLICY policy = policy_of(cases[i].policy);
        struct error err = {0};
        int result = decide(policy, cases[i].asked, cases[i].reached, cases[i].port, &err);

        if ((result < 0) != (cases[i].refusal != NULL))
            fail_msg("%s under %s: %s", cases[i].asked, cases[i].policy, err.detail);
        if (result < 0) {
            assert_mentions(err.detail, cases[i].refusal);
            assert_mentions(err.detail, cases[i].asked);
        }
    }
}

static int ask(const struct egress *policy, const char *line, bool encrypted,
               struct egress_added *added, struct error *err)
{
    AUTO_FREE char *method = mem_strndup(line, strcspn(line, " "));
    struct host host = host_of("a.test");
    struct egress_request request = {.host = &host,
                                     .port = encrypted ? 443 : 80,
                                     .encrypted = encrypted,
                                     .method = method,
                                     .path = strchr(line, ' ') + 1};

    return egress_http_check(policy, &request, added, err);
}

static void assert_requests(const char *rules, const char *const *allowed,
                            const char *const *refused)
{
    AUTO_FREE char *text = mem_printf("{'http_rules': %s}", rules);
    AUTO_POLICY policy = policy_of(text);
    struct egress_added added;
    struct error err;

    for (; *allowed; allowed++)
        if (ask(policy, *allowed, true, &added, &err) < 0)
            fail_msg("%s", err.detail);
    for (; *refused; refused++)
        if (ask(policy, *refused, true, &added, &err) == 0)
            fail_msg("%s was allowed", *refused);
}

#define LINES(...) ((const char *const[]){__VA_ARGS__, NULL})

static void an_allow_rule_takes_the_narrow_reading_of_a_path(void **state)
{
    (void)state;
    assert_requests("[{'host': 'a.test', 'action': 'allow', 'methods': ['get'], 'path': '/pub/*'}]",
                    LINES("GET /pub/", "GET /pub/a/b?c=/../d", "GET /%70ub/@x%2fy", "GET /pub/.a"),
                    LINES("POST /pub/a", "GET /pub", "GET /PUB/a", "GET /pub%2fa", "GET /x?/pub/",
                          "GET /pub/../a", "GET /pub/%2e%2E/a", "GET /pub/..;/a", "GET /pub/..%2fa",
                          "GET /pub/..\\a", "GET /pub/%252e%252e/a", "GET /pub/a%00"));
}

static void a_deny_rule_takes_the_wide_reading_of_a_path(void **state)
{
    (void)state;
    assert_requests("[{'host': 'a.test', 'action': 'deny', 'path': '/admin/*'},"
                    " {'host': '*.test', 'action': 'deny', 'methods': ['DELETE']},"
                    " {'host': 'b.test', 'action': 'allow', 'path': '/none'}]",
                    LINES("GET /", "POST /administer", "GET /a/admin/", "GET /?/admin/"),
                    LINES("GET /admin", "GET /admin/a", "GET //admin//a", "GET /Admin/a",
                          "GET /%61dmin/a", "GET /admin%2Fa", "GET /admin;x/a", "GET /admin./a",
                          "GET /a/../admin/a", "GET /./admin/a", "GET /admin\\a", "DELETE /a",
                          "GET /;a%2Fb/admin/a", "GET /;a\\b/admin/a"));
}

static void the_first_rule_with_an_action_decides(void **state)
{
    (void)state;
    assert_requests("[{'host': 'a.test', 'headers': [{'name': 'A', 'value': 'b'}]},"
                    " {'host': 'a.test', 'action': 'deny', 'path': '/pub/key'},"
                    " {'host': 'a.test', 'action': 'allow', 'path': '/pub/*'}]",
                    LINES("GET /pub/keys"), LINES("GET /pub/key", "GET /other", "TRACE /pub/a"));
}

static void headers_go_out_unencrypted_only_to_a_port_that_the_rule_names(void **state)
{
    AUTO_POLICY any =
        policy_of("{'http_rules': [{'host': 'a.test', 'headers': [{'name': 'A', 'value': 'b'}]}]}");
    AUTO_POLICY named = policy_of(
        "{'http_rules': [{'host': 'a.test:80', 'headers': [{'name': 'A', 'value': 'b'}]}]}");
    struct egress_added added;
    struct error err;

    (void)state;
    assert_int_equal(ask(any, "GET /", false, &added, &err), -1);
    assert_mentions(err.detail, "\"a.test:80\"");
    assert_int_equal(ask(named, "GET /", false, &added, &err), 0);
    assert_int_equal(added.count, 1);
    assert_string_equal(added.items[0]->value, "b");
}

static void property_a_normal_spelling_is_its_own(void **state)
{
    static const char *const pieces[] = {
        "a", "B",   "ü", ".", ".",  "*.", ":", "::", "/",    "[",       "]",        "10",  "0",
        "8", "443", " ", "@", "0x", "-",  "_", "%",  "ffff", "http://", "10.0.0.0", "test"};
    uint64_t seed = 1;
    size_t accepted = 0;

    (void)state;
    for (int round = 0; round < 5 * ROUNDS; round++) {
        AUTO_BUF struct buf text = BUF_INIT(256);
        AUTO_FREE char *once = NULL, *twice = NULL;
        struct error err;

        for (uint32_t count = 1 + draw(&seed, 6); count; count--)
            buf_puts(&text, DRAW_FROM(&seed, pieces));
        if (!(once = normalise(text.data, &err)))
            continue;
        accepted++;
        if (!text_equal(once, twice = normalise(once, &err)))
            fail_msg("%s became %s, and then %s", text.data, once, twice);
    }
    assert_true(accepted > ROUNDS / 10);
}

static void property_a_range_holds_what_arithmetic_says(void **state)
{
    uint64_t seed = 2;

    (void)state;
    for (int round = 0; round < ROUNDS; round++) {
        uint32_t bits = draw(&seed, 33), mask = bits ? ~0U << (32 - bits) : 0;
        uint32_t base = draw(&seed, UINT32_MAX) & mask;
        uint32_t other = base ^ draw(&seed, UINT32_MAX) >> draw(&seed, 32);
        struct address first = address_from_v4(base), probe = address_from_v4(other);
        struct host host = host_from_address(&probe);
        char digits[ADDRESS_TEXT_SIZE];
        AUTO_FREE char *text = mem_printf("%s/%u", address_format(&first, digits), bits);
        struct egress_entry entry;

        assert_int_equal(egress_entry_parse(text, &entry, &(struct error){0}), 0);
        assert_int_equal(egress_entry_matches(&entry, &host, 80), (other & mask) == base);
    }
}

static void property_a_wildcard_matches_on_whole_labels(void **state)
{
    static const char *const labels[] = {"a", "b", "ab", "aa", "a-b"};
    uint64_t seed = 3;

    (void)state;
    for (int round = 0; round < ROUNDS; round++) {
        const char *first = DRAW_FROM(&seed, labels), *second = DRAW_FROM(&seed, labels);
        const char *third = DRAW_FROM(&seed, labels), *parent = DRAW_FROM(&seed, labels);
        bool deep = draw(&seed, 2);
        AUTO_FREE char *name = mem_printf("%s%s%s.%s", first, deep ? "." : "", second, third);
        AUTO_FREE char *above = mem_printf("%s.%s", parent, third);

        assert_int_equal(host_is_below(name, above), deep && text_equal(second, parent));
    }
}

static void property_denying_only_narrows_and_guarded_places_stay_shut(void **state)
{
    static const char *const defaults[] = {"deny", "allow_public", "none"};
    static const char *const allows[] = {"a.test", "*.test",     "*.test:80",   "0.0.0.0/0",
                                         "::/0",   "10.0.0.0/8", "203.0.113.9", "2001:db8::/32"};
    static const char *const addresses[] = {"203.0.113.9", "10.0.0.1",        "2001:db8::1",
                                            "fd12::1",     "169.254.169.254", "127.0.0.1",
                                            "::1",         "fe80::1"};
    uint64_t seed = 4;
    size_t allowed = 0;

    (void)state;
    for (int round = 0; round < ROUNDS / 4; round++) {
        uint32_t place = draw(&seed, COUNT_OF(addresses));
        const char *reached = addresses[place], *denied = DRAW_FROM(&seed, addresses);
        const char *asked = draw(&seed, 2) ? "a.test" : reached;
        const char *fallback = DRAW_FROM(&seed, defaults), *one = DRAW_FROM(&seed, allows);
        AUTO_FREE char *start =
            mem_printf("{'default': '%s', 'allow': ['%s', '%s'], 'wildcards_reach_private': %s",
                       fallback, one, DRAW_FROM(&seed, allows), round % 2 ? "true" : "false");
        AUTO_FREE char *plain = mem_printf("%s}", start);
        AUTO_FREE char *denying = mem_printf("%s, 'deny': ['%s']}", start, denied);
        AUTO_POLICY before = policy_of(plain);
        AUTO_POLICY after = policy_of(denying);
        struct error err;
        bool was_allowed = decide(before, asked, reached, 80, &err) == 0;

        assert_int_equal(decide(after, asked, reached, 80, &err) == 0,
                         was_allowed && denied != reached);
        assert_false(was_allowed && (place >= 4 || text_equal(fallback, "none")));
        allowed += was_allowed;
    }
    assert_true(allowed > ROUNDS / 40);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pasted_entries_are_normalised),
        cmocka_unit_test(doubtful_entries_are_refused_with_the_right_spelling),
        cmocka_unit_test(hosts_from_programs_are_parsed_strictly),
        cmocka_unit_test(addresses_are_classed_by_where_they_end),
        cmocka_unit_test(each_decision_names_the_setting_behind_it),
        cmocka_unit_test(an_allow_rule_takes_the_narrow_reading_of_a_path),
        cmocka_unit_test(a_deny_rule_takes_the_wide_reading_of_a_path),
        cmocka_unit_test(the_first_rule_with_an_action_decides),
        cmocka_unit_test(headers_go_out_unencrypted_only_to_a_port_that_the_rule_names),
        cmocka_unit_test(property_a_normal_spelling_is_its_own),
        cmocka_unit_test(property_a_range_holds_what_arithmetic_says),
        cmocka_unit_test(property_a_wildcard_matches_on_whole_labels),
        cmocka_unit_test(property_denying_only_narrows_and_guarded_places_stay_shut),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
