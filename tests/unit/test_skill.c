/* The parsers of skills: front matter, names, keys, scripts, paths and links. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>

#include "alcove/base/buf.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/mask/variable_name.h"
#include "alcove/skill/archive/path.h"
#include "alcove/skill/bundle/form.h"
#include "alcove/skill/bundle/skill_url.h"
#include "alcove/skill/metadata/keys.h"
#include "alcove/skill/metadata/skill_text.h"
#include "skill/metadata/front_matter.h"
#include "skill/metadata/scan.h"
#include "skill/metadata/skillmd.h"

struct example {
    const char *given, *expected;
};

/* `read` gives text that the caller frees, or NULL for a refusal. */
static void check(char *(*read)(const char *), const struct example *examples)
{
    int wrong = 0;

    for (; examples->given; examples++) {
        AUTO_FREE char *got = read(examples->given);

        if (!text_equal(got, examples->expected))
            print_error("\"%s\" gave %s\n", examples->given, got ? got : "a refusal");
        wrong += !text_equal(got, examples->expected);
    }
    assert_int_equal(wrong, 0);
}
#define CHECK(read, ...) check(read, (const struct example[]){__VA_ARGS__, {0}})

/* JSON without the quotes, which is easier to write in C. */
static char *plainly(const json_t *value)
{
    char *text = value ? doc_dump(value) : NULL, *to = text;

    for (const char *from = text; from && (*to = *from); from++)
        to += *from != '"';
    return text;
}

static char *front_of(const char *yaml)
{
    AUTO_FREE char *text = mem_printf("---\n%s\n---\nBody", yaml);
    const char *body = NULL;
    AUTO_JSON json_t *front = front_matter_read(text, &body, NULL, &(struct error){0});

    if (!json_object_size(doc_get(front, "metadata")))
        json_object_del(front, "metadata");
    return plainly(front);
}

static void front_matter_is_read_as_it_was_meant(void **state)
{
    (void)state;
    CHECK(front_of, {"a: 1.10\nb: no\nc: ~", "{a:1.10,b:no,c:null}"},
          {"a: |-\n  x\n  y", "{a:x\\ny}"}, {"a: 1\na: 2", "{a:2}"},
          {"a: when: asked\nb: [c]", "{a:when: asked,b:[c]}"},
          {"a: one: two\n  three\nfour\nb: c", "{a:one: two three four,b:c}"},
          {"a: 'it's'\nb: c", "{a:it's,b:c}"}, {"a: @ann `x`\nb: *bold*", "{a:@ann `x`,b:*bold*}"},
          {"a: [file] [mode]", "{a:[file] [mode]}"}, {"a:\n\tb: c", "{a:{b:c}}"},
          {"a:\n  - b: c: d\n    e: f\n  - g", "{a:[{b:c: d,e:f},g]}"},
          {"a: >\nnot indented\nb: c", "{a:not indented,b:c}"}, {"a:b\nc:d", "{a:b,c:d}"},
          {"metadata:\n  {\n    \"a\": {\"b\": [1,],},\n  }", "{metadata:{a:{b:[1]}}}"},
          {"metadata: {\n\"a\": \"b\"\n}\nc: d: e", "{metadata:{a:b},c:d: e}"},
          {"metadata:\n  a: '{\"b\": \"\\ud83d\\ude00\"}'", "{metadata:{a:{b:😀}}}"},
          {"a:\n\u00a0\u00a0b:\u00a0c\u00a0d", "{a:{b:c\u00a0d}}"}, {"a: &x [*x]", NULL});
}

static char *summary_of(const char *text)
{
    AUTO_JSON json_t *read = skillmd_read(text, "", NULL, &(struct error){0});

    return read ? mem_printf("%s|%s|%s", doc_text(read, "name"), doc_text(read, "description"),
                             doc_text(read, "instructions"))
                : NULL;
}

static void the_front_matter_is_told_from_the_instructions(void **state)
{
    (void)state;
    CHECK(summary_of, {"---\nname: a\ndescription: b\n---\n\nc\n---\nd", "a|b|c\n---\nd"},
          {"\n<!-- MIT -->\n--- \nName: a\nDescription: b\n...\nc", "a|b|c"},
          {"---\nname: a\ndescription: b\n\nc", "a|b|c"}, {"---\nname: a\n---", "a|a|"},
          {"---\nname: a\ndescription: [Beta: b]\n---\n", "a|Beta: b|"},
          {"---\nname: a\ndescription: |\n  b\n  ---\n---\nc", "a|b\n---|c"},
          {"# A b\n![x](y)\n\n> c\n", "a-b|c|# A b\n![x](y)\n\n> c\n"}, {"Nameless.", NULL});
}

static void any_words_make_a_name(void **state)
{
    (void)state;
    CHECK(skill_text_to_name, {"  PDF_Tools (v2)! ", "pdf-tools-v2"}, {"../../etc", "etc"},
          {"Acme™ №1", "acmetm-no1"}, {"e'\u0301", "é"},
          {"Ann's U\xcc\x88"
           "bersicht",
           "anns-übersicht"},
          {"ＡＢＣ 周报", "abc-周报"}, {"हिन्दी", "हिन्दी"}, {"a\u200bb", "ab"}, {"🎉", ""},
          {"aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa b",
           "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"});
}

/* A required one ends in "!". */
static char *names_of(const json_t *keys)
{
    AUTO_BUF struct buf names = BUF_INIT(1000);
    const json_t *key;
    size_t i;

    json_array_foreach (keys, i, key)
        buf_printf(&names, "%s%s%s", i ? " " : "", doc_text(key, "name"),
                   doc_bool(key, "required") ? "!" : "");
    return mem_strdup(buf_text(&names));
}

static char *declared_in(const char *yaml)
{
    AUTO_FREE char *text = mem_printf("---\nname: a\n%s\n---\n", yaml);
    AUTO_JSON json_t *read = skillmd_read(text, "", NULL, &(struct error){0});

    return names_of(doc_get(read, "keys"));
}

static void keys_are_declared_in_many_shapes(void **state)
{
    (void)state;
    CHECK(declared_in, {"metadata: {a.b: {requires: {env: A}, primaryEnv: A}}", "A!"},
          {"metadata: {x: {requires: {env: 'A, B'}}, y: {primaryEnv: C}}", "A! B! C"},
          {"metadata: {x: {envVars: [{name: A, required: No}, {name: B}, C]}}", "A B! C!"},
          {"metadata: {x: {envVars: {A: {optional: true}, B: Its purpose.}}}", "A B!"},
          {"metadata: {x: {envVars: [{required: true, description: Nameless.}]}}", ""},
          {"metadata: {x: {requires: {env: [A]}, envVars: [{name: A, required: false}]}}", "A!"},
          {"metadata: {x: \"{note: \\\"\\x7f\\\", primaryEnv: A}\"}", "A"},
          {"metadata: {requires: {env: [A, PATH, 1B, ~]}}", "A!"}, {"requires: {env: [A]}", "A!"});
}

static char *described_by_form(const char *description)
{
    AUTO_JSON json_t *form = json_pack("{s:s, s:s}", "name", "a", "description", description);
    AUTO_JSON json_t *files = form_write(form, &(struct error){0});
    AUTO_JSON json_t *read = skillmd_read(json_string_value(json_object_get(files, PATH_MANIFEST)),
                                          "", NULL, &(struct error){0});

    return mem_strdup(doc_text(read, "description"));
}

static void a_form_keeps_its_no_break_spaces(void **state)
{
    (void)state;
    CHECK(described_by_form, {"a:\u00a0b -\u00a0c", "a:\u00a0b -\u00a0c"});
}

static void only_names_that_steer_are_refused(void **state)
{
    static const char *const steering[] = {"PATH",       "LD_PRELOAD",   "ld_audit",   "BASH_ENV",
                                           "PYTHONPATH", "NODE_OPTIONS", "https_proxy"};
    static const char *const keys[] = {"NODE_AUTH_TOKEN", "PYTHONANYWHERE_TOKEN", "GIT_TOKEN",
                                       "PATHAO_KEY",      "LDAP_PASSWORD",        "HOME_ASSISTANT"};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(steering); i++)
        assert_true(variable_name_is_reserved(steering[i]));
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        assert_int_equal(variable_name_check_key("", keys[i], &(struct error){0}), 0);
}

static char *scanned(void (*scan)(const char *, const char *, json_t *), const char *text)
{
    AUTO_JSON json_t *suggested = json_array();

    scan(text, "a", suggested);
    return names_of(suggested);
}

static char *read_by_code(const char *text)
{
    return scanned(scan_code, text);
}

static char *read_by_shell(const char *text)
{
    return scanned(scan_shell, text);
}

static void the_variables_that_scripts_read_are_found(void **state)
{
    (void)state;
    CHECK(read_by_code, {"os.environ['A1']; os.environ.get(\n \"B\", 1); getenv(name)", "A1 B"},
          {"os.environ['SET'] = 1; os.environ['A'] == 2; getenv('X_' + y)", "A"},
          {"process.env.A || process.env['B']; process.env.hasOwnProperty(c)", "A B"},
          {"const { AA, BB: b, DD = 1 } = process.env", "AA BB DD"}, {"getenv(", ""});
    CHECK(read_by_shell, {"curl $AA \"${BB:-x}\" $1 $lower $RANDOM $HOME # no", "AA BB"},
          {"export AA=1; for BB in a; do read -r DD; echo $AA $BB $DD; done", ""},
          {"# $AA\nBB=${BB:-1}", "BB"});
}

static char *cleaned(const char *path)
{
    return path_clean(path, &(struct error){0});
}

static void a_path_is_cleaned_or_refused(void **state)
{
    (void)state;
    CHECK(cleaned, {"./a//b/./", "a/b"}, {"a\\b", "a/b"}, {"..a/b../...", "..a/b../..."},
          {"a:b", "a:b"}, {"a/../b", NULL}, {"..", NULL}, {"\\\\host\\a", NULL}, {"c:/a", NULL},
          {"a\tb", NULL});
}

static char *places_of(const char *link)
{
    AUTO_JSON json_t *origin = skill_url_read(link, &(struct error){0});
    AUTO_BUF struct buf all = BUF_INIT(4000);
    const json_t *place;
    size_t i;

    json_array_foreach (doc_get(origin, "places"), i, place) {
        const char *folder = doc_text(place, "folder"), *skill = doc_text(place, "skill");

        buf_printf(&all, "%s%s%s%s%s%s", i ? " " : "", doc_text(place, "url"),
                   folder && *folder ? ">" : "", folder ? folder : "", skill ? "#" : "",
                   skill ? skill : "");
    }
    return origin ? buf_take(&all) : NULL;
}

#define GITHUB "https://github.com/o/r/"
#define GITLAB "/api/v4/projects/g%2Fr/repository/archive.zip?sha="
#define CLAWHUB "https://clawhub.ai/api/v1/download?slug="

static void a_link_names_its_archive(void **state)
{
    (void)state;
    CHECK(places_of, {"HTTP://WWW.GitHub.com/o/r/", GITHUB "archive/HEAD.zip"},
          {"git@github.com:o/r.git", GITHUB "archive/HEAD.zip"},
          {GITHUB "tree/v1/a b", GITHUB "archive/v1.zip>a b " GITHUB "archive/v1/a%20b.zip"},
          {GITHUB "blob/x%23y/skill.md", GITHUB "archive/x%23y.zip"},
          {GITHUB "blob/v1/README.md", GITHUB "archive/v1.zip"},
          {GITHUB "commit/abc", GITHUB "archive/abc.zip"},
          {GITHUB "blob/v1/a.skill", GITHUB "raw/v1/a.skill"},
          {GITHUB "archive/refs/tags/v1.tar.gz", GITHUB "archive/refs/tags/v1.tar.gz"},
          {GITHUB "releases/download/v1/SKILL.md", GITHUB "releases/download/v1/SKILL.md"},
          {"raw.githubusercontent.com/o/r/v1/SKILL.md", GITHUB "archive/v1.zip"},
          {"www.skills.sh/o/r/a", GITHUB "archive/HEAD.zip#a"},
          {"gitlab.com/g/r.git", "https://gitlab.com" GITLAB "HEAD"},
          {"http://git.example:81/g/r/-/raw/v1/SKILL.md", "http://git.example:81" GITLAB "v1"},
          {"gitlab.com/g/r/-/archive/v1/r.zip", "https://gitlab.com/g/r/-/archive/v1/r.zip"},
          {"clawhub.ai/@o/a&b", CLAWHUB "a%26b&ownerHandle=o"},
          {"clawhub.ai/skills/a", CLAWHUB "a"}, {CLAWHUB "a&version=1", CLAWHUB "a&version=1"},
          {"github.com.example/o/r", "https://github.com.example/o/r"},
          {"https://github.com@a.example/o/r", "https://github.com@a.example/o/r"},
          {GITHUB "tree/v1/..%2Fa", NULL}, {GITHUB "tree/v1/%00", NULL}, {"clawhub.ai", NULL},
          {"clawhub.ai/skills", NULL}, {"skills.sh/site/a.example/b", NULL}, {"file:///a", NULL},
          {"", NULL});
}

/* Of use above all under the sanitizers. */
static void damaged_text_never_upsets_the_readers(void **state)
{
    static const char sample[] =
        "---\nname: é\ndescription: >\n  a: b\nx: &a [1, {b: c}]\nmetadata:\n  m: {<<: *a, envVars:"
        " [{name: A}]}\n  n: '{\"a\": \"\\ud83d\\ude00\"}'\n  o:\n  - p: q\n---\n# T\n"
        "const {A_KEY} = process.env; os.getenv('B'); export C=${D}\n";
    static const char signs[] = "\n\n \t:-'\"{}[]&*#|>\\$=\r\xff";
    unsigned seed = 1;

    (void)state;
    for (int round = 0; round < 5000; round++) {
        AUTO_FREE char *bytes = mem_strdup(sample), *text = NULL;
        AUTO_JSON json_t *read = NULL, *found = json_array();
        struct error err = {0};

        for (int edit = 0; edit < 6; edit++)
            bytes[(size_t)rand_r(&seed) % strlen(sample)] =
                signs[(size_t)rand_r(&seed) % sizeof(signs)];
        text = skill_text_decode(bytes, strlen(bytes), NULL);
        read = skillmd_read(text, "folder", NULL, &err);
        assert_true(read ? doc_text(read, "name") && doc_text(read, "description")
                         : text_equal(err.code, "yaml_too_large"));
        scan_code(text, "a", found);
        scan_shell(text, "a", found);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(front_matter_is_read_as_it_was_meant),
        cmocka_unit_test(the_front_matter_is_told_from_the_instructions),
        cmocka_unit_test(any_words_make_a_name),
        cmocka_unit_test(keys_are_declared_in_many_shapes),
        cmocka_unit_test(a_form_keeps_its_no_break_spaces),
        cmocka_unit_test(only_names_that_steer_are_refused),
        cmocka_unit_test(the_variables_that_scripts_read_are_found),
        cmocka_unit_test(a_path_is_cleaned_or_refused),
        cmocka_unit_test(a_link_names_its_archive),
        cmocka_unit_test(damaged_text_never_upsets_the_readers),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
