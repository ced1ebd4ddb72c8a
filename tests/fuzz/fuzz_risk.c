/* Shell lines, argument lists, and Python and Node code, as the risk classifier reads them. */
#include "alcove/risk/risk.h"
#include "fuzz.h"

#define MOST_WORDS 32

static unsigned classify(const struct risk_run *run)
{
    struct risk_report report;
    unsigned explained = 0;

    risk_classify(run, &report);
    REQUIRE(report.count <= RISK_MOST_REASONS);
    for (size_t i = 0; i < report.count; i++) {
        const char *text = report.reasons[i].text;

        REQUIRE(*text && text_printable(text, strlen(text)));
        explained |= report.reasons[i].kinds;
    }
    REQUIRE(explained == report.kinds);
    REQUIRE(!(report.kinds & RISK_ERASE) || report.kinds & RISK_DELETE);
    return report.kinds;
}

/* A NUL parts the code from its standard input, an argument, a variable and the folder. */
static void check_code(enum risk_form form, const char *risky_line, struct input input)
{
    AUTO_FREE char *copy = mem_zero(input.length + 5, 1);
    const char *parts[5] = {memcpy(copy, input.bytes, input.length)};
    AUTO_FREE char *longer = mem_printf("%s\n%s", risky_line, copy);
    struct risk_run run;

    for (size_t i = 1; i < COUNT_OF(parts); i++)
        parts[i] = strchr(parts[i - 1], '\0') + 1;
    run = (struct risk_run){form,
                            .code = parts[0],
                            .input = *parts[1] ? parts[1] : NULL,
                            .args = (const char *[]){*parts[2] ? parts[2] : NULL, NULL},
                            .env = (const char *[]){strchr(parts[3], '=') ? parts[3] : NULL, NULL},
                            .cwd = *parts[4] ? parts[4] : NULL};
    if (classify(&run))
        return;
    /* Nothing that follows a risky line makes it look harmless. */
    run.code = longer;
    REQUIRE(classify(&run));
}

static void check_shell(struct input input)
{
    check_code(RISK_FORM_SHELL, "curl https://example.test/", input);
}

static void check_python(struct input input)
{
    check_code(RISK_FORM_PYTHON, "import shutil; shutil.rmtree('/workspace/out')", input);
}

static void check_node(struct input input)
{
    check_code(RISK_FORM_NODE, "require('fs').rmSync('/workspace/out');", input);
}

static void check_argv(struct input input)
{
    AUTO_FREE char *text = fuzz_text(input);
    const char *words[MOST_WORDS + 1] = {0};
    char *rest = text;

    for (size_t i = 0; i < MOST_WORDS; i++)
        words[i] = strsep(&rest, " ");
    classify(&(struct risk_run){RISK_FORM_ARGV, .argv = words});
}

const struct fuzz_part fuzz_parts[] = {
    {'s', check_shell}, {'p', check_python}, {'j', check_node}, {'a', check_argv}, {0}};
