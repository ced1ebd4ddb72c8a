/* The configuration file, JSON by field tables, times, cursors, and the calculator. */
#include "alcove/base/clock.h"
#include "alcove/egress/egress_fields.h"
#include "alcove/schema/conf.h"
#include "alcove/schema/page.h"
#include "alcove/service/daemon/options.h"
#include "alcove/tool/tool.h"
#include "fuzz.h"

/* What was accepted is accepted again, unchanged. */
static void require_settled(const struct field *table, enum field_mode mode, json_t *doc)
{
    struct error err;
    AUTO_JSON json_t *again = field_apply(table, mode, NULL, doc, &err);
    AUTO_JSON json_t *shown = field_show(table, doc, FIELD_VIEW_PUBLIC);
    AUTO_FREE char *text = doc_dump(shown);

    REQUIRE(json_equal(again, doc) && text);
}

static void check_file(struct input input)
{
    struct error err;
    AUTO_JSON json_t *options = conf_parse(options_fields, input.bytes, input.length, &err);

    if (options) {
        require_settled(options_fields, FIELD_DRAFT, options);
        return;
    }
    fuzz_require_refusal(&err);
    REQUIRE(text_starts(err.detail, "line ") || memchr(input.bytes, '\0', input.length));
}

static json_t *apply(struct input text, enum field_mode mode, const json_t *old)
{
    struct error err;
    AUTO_JSON json_t *given = doc_parse(text.bytes, text.length, &err);
    json_t *doc = given ? field_apply(egress_fields_sandbox, mode, old, given, &err) : NULL;

    if (!doc)
        fuzz_require_refusal(&err);
    return doc;
}

/* A network policy, and on a second line a patch. One that can be stored can be put in force. */
static void check_policy(struct input input)
{
    AUTO_JSON json_t *put = apply(fuzz_until(&input, '\n'), FIELD_PUT, NULL);
    AUTO_JSON json_t *patched = apply(input, FIELD_PATCH, put), *shown = NULL;
    AUTO(egress_free) struct egress *policy = NULL;
    json_t *stored = patched ? patched : put;
    struct error err;

    if (!stored)
        return;
    require_settled(egress_fields_sandbox, FIELD_PUT, stored);
    shown = field_show(egress_fields_sandbox, stored, FIELD_VIEW_INTERNAL);
    REQUIRE((policy = egress_fields_read(shown, "network", &err)));
}

static void check_time(struct input input)
{
    AUTO_FREE char *text = fuzz_text(input);
    char normal[CLOCK_TEXT_SIZE];
    int64_t wall_ms, again;

    if (!clock_parse(text, &wall_ms))
        return;
    REQUIRE(clock_parse(clock_format(wall_ms, normal), &again));
    REQUIRE(again == wall_ms || text_starts(normal, "1970-") || text_starts(normal, "9999-"));
}

/* Any text is safe as a cursor, and a page's own cursor leads on from its last row. */
static void check_cursor(struct input input)
{
    AUTO_FREE char *key = fuzz_line(&input);
    AUTO_JSON json_t *query = json_pack("{s:s, s:i}", "cursor", key, "limit", 1), *list = NULL;
    struct error err;
    struct page page;

    if (page_read(query, &page, &err) < 0)
        fuzz_require_refusal(&err);
    if (strlen(key) > FIELD_ID_MAX)
        return;
    list = page_finish(&page, json_pack("[{s:s}, {}]", "cursor", key));
    json_object_set(query, "cursor", doc_get(list, "next_cursor"));
    REQUIRE(page_read(query, &page, &err) == 0 && text_equal(page.after, key));
}

static bool calculate(const char *expression, long double *value)
{
    AUTO_JSON json_t *arguments = json_pack("{s:s}", "expression", expression);
    struct tool_result result = {.text = FUZZ_BUF};
    struct error err;
    char *end;

    if (calculate_tools->call(NULL, arguments, &result, &err) < 0) {
        fuzz_require_refusal(&err);
        return false;
    }
    *value = strtold(buf_text(&result.text), &end);
    REQUIRE(result.text.length && !*end);
    buf_release(&result.text);
    return true;
}

static void check_calculator(struct input input)
{
    AUTO_FREE char *expression = fuzz_line(&input), *negated = mem_printf("-(%s)", expression);
    long double value, opposite;

    if (calculate(expression, &value) && calculate(negated, &opposite))
        REQUIRE(opposite == -value);
}

const struct fuzz_part fuzz_parts[] = {{'c', check_file},       {'p', check_policy},
                                       {'t', check_time},       {'n', check_cursor},
                                       {'=', check_calculator}, {0}};
