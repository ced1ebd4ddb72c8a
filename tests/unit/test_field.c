/* Field tables, and configuration files that they describe. Single quotes stand for double ones. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>

#include "alcove/base/mem.h"
#include "alcove/schema/conf.h"

static struct error err;

static const struct field inner[] = {
    FIELD("url", STRING, "", .flags = FIELD_REQUIRED),
    FIELD("key", STRING, "", .flags = FIELD_WRITE_ONLY),
    FIELD_END,
};

static const struct field for_admins[] = {
    FIELD("size", INT, "", .max = 9, .fallback = "3"),
    FIELD_END,
};

static const struct field table[] = {
    FIELD("id", ID, "", .flags = FIELD_READ_ONLY),
    FIELD("text", STRING, "", .flags = FIELD_ALLOW_NUL),
    FIELD("on", BOOL, "", .flags = FIELD_STICKY),
    FIELD("when", TIME, ""),
    FIELD("input", ANY, "", .flags = FIELD_NULLABLE),
    FIELD("link", OBJECT, "", .fields = inner, .flags = FIELD_OPTIONAL),
    FIELD("links", LIST, "", .item = FIELD_ITEM(OBJECT, .fields = inner), .max = 2),
    FIELD("tags", LIST, "", .item = FIELD_ITEM(STRING)),
    FIELD("env", MAP, "", .item = FIELD_ITEM(STRING)),
    FIELD_INCLUDE(for_admins, .flags = FIELD_ADMIN_ONLY),
    FIELD_END,
};

static json_t *parse(const char *text)
{
    AUTO_FREE char *copy = mem_strndup(text, strlen(text));
    json_t *doc;

    for (char *at = copy; (at = strchr(at, '\''));)
        *at = '"';
    doc = doc_parse(copy, strlen(copy), &err);
    assert_non_null(doc);
    return doc;
}

/* Takes over `doc`. Without one, `expected` is how the error begins. */
static void assert_result(json_t *doc, const char *expected)
{
    AUTO_JSON json_t *given = doc, *wanted = doc ? parse(expected) : NULL;
    AUTO_FREE char *text = doc ? doc_print(doc) : mem_strndup(err.detail, strlen(expected));

    if (!json_equal(given, wanted))
        assert_string_equal(text, expected);
}

static void assert_edit(enum field_mode mode, const char *old, const char *input,
                        const char *expected)
{
    AUTO_JSON json_t *before = parse(old), *untouched = parse(old), *given = parse(input);

    assert_result(field_apply(table, mode, before, given, &err), expected);
    assert_true(json_equal(before, untouched));
}

static void put_keeps_only_write_only_and_sticky_values(void **state)
{
    const char *old = "{'on': false, 'size': 5, 'link': {'url': 'a', 'key': 'k'}}";

    (void)state;
    assert_edit(FIELD_PUT, old, "{'link': {'url': 'b'}}",
                "{'on': false, 'link': {'url': 'b', 'key': 'k'}}");
    assert_edit(FIELD_PUT, old, "{'on': null, 'link': {'url': 'b', 'key': null}}",
                "{'link': {'url': 'b'}}");
    assert_edit(FIELD_PUT, old, "{'id': 'ignored'}", "{'on': false}");
}

static void patch_merges_objects_and_replaces_lists(void **state)
{
    const char *old = "{'tags': ['a'], 'link': {'url': 'a'}}";

    (void)state;
    assert_edit(FIELD_PATCH, old, "{'tags': ['b'], 'link': {'key': 'k'}}",
                "{'tags': ['b'], 'link': {'url': 'a', 'key': 'k'}}");
    assert_edit(FIELD_PATCH, old, "{'link': {'url': null}}", "link.url is required");
    assert_edit(FIELD_DRAFT, "{}", "{'link': {}}", "{'link': {}}");
}

static void values_are_normalised_or_refused_by_path(void **state)
{
    static const char *const cases[][2] = {
        {"{'size': 2.0}", "{'size': 2}"},
        {"{'when': '2030-01-01T02:00:00+02:00'}", "{'when': '2030-01-01T00:00:00.000Z'}"},
        {"{'input': null, 'text': 'a\\u0000'}", "{'input': null, 'text': 'a\\u0000'}"},
        {"{'tags': ['a\\u0000']}", "tags.0 must not contain NUL"},
        {"{'links': [{'url': 'a'}, {'uri': 'b'}]}", "links.1.uri is not a known field"},
        {"{'links': [{}, {}, {}]}", "links must have at most 2 items"},
        {"{'on': 1}", "on must be true or false"},
        {"[]", "the body must be an object"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_edit(FIELD_PUT, "{}", cases[i][0], cases[i][1]);
}

static void each_view_shows_no_more_than_its_own(void **state)
{
    AUTO_JSON json_t *doc = parse("{'links': [{'url': 'a', 'key': 'k'}], 'stray': 1}");

    (void)state;
    assert_result(field_show(table, doc, FIELD_VIEW_PUBLIC), "{'links': [{'url': 'a'}]}");
    assert_result(field_show(table, doc, FIELD_VIEW_ADMIN), "{'links': [{'url': 'a'}], 'size': 3}");
    assert_result(field_show(table, doc, FIELD_VIEW_INTERNAL),
                  "{'links': [{'url': 'a', 'key': 'k'}], 'size': 3}");
}

static void a_file_is_read_as_people_save_it_and_errors_name_the_line(void **state)
{
    static const char *const cases[][2] = {
        {"", "{}"},
        {"\xef\xbb\xbf; note\r\n\r\n  Size\t= 4 # why\r\nON=True", "{'size': 4, 'on': true}"},
        {"text = a#b = c\n[ link ]\nurl = \" x # y\"",
         "{'text': 'a#b = c', 'link': {'url': ' x # y'}}"},
        {"[env]\nPath.x = 1\n[]\nenv.B =", "{'env': {'Path.x': '1', 'B': ''}}"},
        {"tags = a , b c,", "{'tags': ['a', 'b c']}"},
        {"tags = [\"a,b\"]", "{'tags': ['a,b']}"},
        {"tags =", "{'tags': []}"},
        {"\nsize = big", "line 2: size must be a whole number from 0 to 9"},
        {"[link]\n\nuri = x", "line 3: link.uri is not a known field"},
        {"size.x.y = 1", "line 1: size must be"},
        {"size = 1\nSIZE = 2", "line 2: SIZE is already set on line 1"},
        {"[link", "line 1: expected"},
        {"text = \"open", "line 1: a value in quotes"},
        {"text = caf\xe9", "line 1: this is not UTF-8"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_result(conf_parse(table, cases[i][0], strlen(cases[i][0]), &err), cases[i][1]);
    assert_result(conf_parse(table, "\xff\xfeo\0n\0", 6, &err), "it contains NUL");
}

static void mending_a_string_keeps_what_follows_a_nul(void **state)
{
    static const char given[] = "a\0\xc3\0\0b\xff", mended[] = "a\0\uFFFD\0\0b\uFFFD";
    AUTO_JSON json_t *string = doc_stringn(given, sizeof(given) - 1);

    (void)state;
    assert_int_equal(json_string_length(string), sizeof(mended) - 1);
    assert_memory_equal(json_string_value(string), mended, sizeof(mended));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(put_keeps_only_write_only_and_sticky_values),
        cmocka_unit_test(patch_merges_objects_and_replaces_lists),
        cmocka_unit_test(values_are_normalised_or_refused_by_path),
        cmocka_unit_test(each_view_shows_no_more_than_its_own),
        cmocka_unit_test(a_file_is_read_as_people_save_it_and_errors_name_the_line),
        cmocka_unit_test(mending_a_string_keeps_what_follows_a_nul),
    };

    doc_init();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
