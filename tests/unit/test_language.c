/* Each row of the table of languages is complete, and reaches all that takes facts from it. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "alcove/base/language.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/risk/risk.h"
#include "alcove/service/runs/run_request.h"
#include "alcove/service/tenancy/config.h"
#include "alcove/skill/metadata/script.h"
#include "alcove/tool/tool.h"
#include "sandbox/wire_codec.h"

static bool is_listed(const char *const *names, const char *name)
{
    while (*names && !text_equal(*names, name))
        names++;
    return *names != NULL;
}

static void each_row_is_complete_and_has_its_own_names(void **state)
{
    (void)state;
    for (const struct language *at = languages; at < languages + LANGUAGE_COUNT; at++) {
        assert_ptr_equal(language_named(at->name), at);
        assert_true(at->interpreter && at->e2b_name && at->e2b_alias && at->scripts[0].suffix);
        assert_null(at->scripts[COUNT_OF(at->scripts) - 1].suffix);
        assert_null(at->kernel_options[COUNT_OF(at->kernel_options) - 1]);
        assert_true(!at->starter.file == !at->starter.source);
        assert_true(!at->kernel == !is_listed(language_context_names, at->name));
        /* A sandbox has one warm spare, which is Python's. */
        assert_true(at->has_warm_process == (at->id == LANGUAGE_PYTHON));
    }
}

static void each_has_a_tool_that_can_be_left_out(void **state)
{
    (void)state;
    for (const struct language *at = languages; at < languages + LANGUAGE_COUNT; at++) {
        assert_string_equal(code_tools[at->id].name, at->tool);
        assert_true(is_listed(config_tool_names, at->tool));
    }
}

static void each_has_a_risk_reader_that_reads_code(void **state)
{
    (void)state;
#define CHECK_READER(id, name, reader, ...) assert_true(RISK_FORM_##reader != RISK_FORM_ARGV);
    LANGUAGES(CHECK_READER)
}

static void scripts_are_known_by_suffix_and_by_first_line(void **state)
{
    (void)state;
    for (const struct language *at = languages; at < languages + LANGUAGE_COUNT; at++) {
        for (const struct language_script *script = at->scripts; script->suffix; script++) {
            AUTO_FREE char *path = mem_printf("a%s", script->suffix);
            AUTO_FREE char *line = mem_printf("#!/usr/bin/env %s\n", script->program);

            assert_ptr_equal(script_kind_of(path, "").language, at);
            assert_ptr_equal(script_kind_of("a", line).language, at);
        }
    }
}

/* Without the field table's check, as for a request that the daemon makes itself. */
static int plan_code(const char *language, const char *context, struct run_plan *plan,
                     struct error *err)
{
    AUTO_JSON json_t *body = json_pack("{s:s, s:s, s:s, s:s*}", "language", language, "code", "1",
                                       "cwd", "/", "context", context);

    return run_request_plan(body, plan, err);
}

static void code_goes_to_its_own_interpreter(void **state)
{
    (void)state;
    for (const struct language *at = languages; at < languages + LANGUAGE_COUNT; at++) {
        AUTO_BUF struct buf bytes = BUF_INIT(WIRE_PROGRAM_MAX);
        struct run_plan plan = {0};
        const char *script;
        struct error err;

        assert_int_equal(plan_code(at->name, NULL, &plan, &err), 0);
        assert_int_equal(wire_codec_program(&plan.program, NULL, "/scripts", &bytes, &err), 0);
        script = bytes.data + sizeof(struct wire_program) + sizeof("/");
        assert_true(text_ends(script, at->scripts[0].suffix));
        assert_string_equal(script + strlen(script) + 1, at->interpreter);
        run_request_release_plan(&plan);
    }
}

static void only_those_with_a_kernel_run_in_contexts(void **state)
{
    (void)state;
    for (const struct language *at = languages; at < languages + LANGUAGE_COUNT; at++) {
        struct run_plan plan = {0};

        assert_int_equal(plan_code(at->name, "c", &plan, &(struct error){0}), at->kernel ? 0 : -1);
        run_request_release_plan(&plan);
    }
}

static void any_other_language_is_refused(void **state)
{
    struct run_plan plan = {0};
    struct error err;

    (void)state;
    assert_int_equal(plan_code("cobol", NULL, &plan, &err), -1);
    assert_string_equal(err.field, "language");
    for (const struct language *at = languages; at < languages + LANGUAGE_COUNT; at++) {
        assert_non_null(strstr(err.detail, at->name));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_row_is_complete_and_has_its_own_names),
        cmocka_unit_test(each_has_a_tool_that_can_be_left_out),
        cmocka_unit_test(each_has_a_risk_reader_that_reads_code),
        cmocka_unit_test(scripts_are_known_by_suffix_and_by_first_line),
        cmocka_unit_test(code_goes_to_its_own_interpreter),
        cmocka_unit_test(only_those_with_a_kernel_run_in_contexts),
        cmocka_unit_test(any_other_language_is_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
