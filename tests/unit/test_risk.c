/* The command risk classifier. Nothing here is ever run. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "alcove/base/buf.h"
#include "alcove/base/embed.h"
#include "alcove/base/mem.h"
#include "alcove/base/scope.h"
#include "alcove/base/text.h"
#include "alcove/risk/risk.h"

EMBED(cases_text, "tests/unit/risk_cases.txt");

enum {
    MOST_CASES = 1000,
    MEGABYTE = 1 << 20,
};

struct example {
    int line;
    unsigned kinds;
    struct risk_run run;
    struct buf code;
    const char *argv[16], *args[2], *env[2];
};

struct table {
    char *text;
    size_t count;
    struct example examples[MOST_CASES];
};

static size_t index_of(const char *word, const char *const *words)
{
    size_t i = 0;

    while (words[i] && !text_equal(word, words[i]))
        i++;
    assert_non_null(words[i]);
    return i;
}

static void start_example(struct example *example, char *line)
{
    static const char *const forms[] = {"sh", "argv", "py", "js", NULL};
    static const char *const kinds[] = {"ok",    "install", "network", "delete",
                                        "write", "unknown", "erase",   NULL};

    example->run.form = (enum risk_form)index_of(strsep(&line, " "), forms);
    for (char *labels = strsep(&line, " "); labels;)
        example->kinds |= 1U << index_of(strsep(&labels, "+"), kinds) >> 1;
    if (example->kinds & RISK_ERASE)
        example->kinds |= RISK_DELETE;
    example->code = BUF_INIT(MEGABYTE);
    buf_puts(&example->code, line);
    for (size_t i = 0; example->run.form == RISK_FORM_ARGV && line; i++) {
        assert_true(i + 1 < COUNT_OF(example->argv));
        example->argv[i] = strsep(&line, " ");
    }
    example->run.argv = example->argv;
    example->run.args = example->args;
    example->run.env = example->env;
}

static void extend_example(struct example *example, char *line)
{
    static const char *const keys[] = {"@arg", "@env", "@cwd", "@stdin", NULL};
    const char **fields[] = {example->args, example->env, &example->run.cwd, &example->run.input};
    const char *key = strsep(&line, " ");

    if (text_equal(key, "|"))
        buf_printf(&example->code, "\n%s", line ? line : "");
    else
        *fields[index_of(key, keys)] = line;
}

static int load_table(void **state)
{
    struct table *table = *state = NEW(struct table);
    char *rest = table->text = mem_strdup(cases_text);

    for (int number = 1; rest; number++) {
        char *line = strsep(&rest, "\n");

        if (*line == '|' || *line == '@') {
            extend_example(&table->examples[table->count - 1], line);
        } else if (*line && *line != '#') {
            assert_true(table->count < MOST_CASES);
            table->examples[table->count].line = number;
            start_example(&table->examples[table->count++], line);
        }
    }
    return 0;
}

static int free_table(void **state)
{
    struct table *table = *state;

    for (size_t i = 0; i < table->count; i++)
        buf_release(&table->examples[i].code);
    free(table->text);
    free(table);
    return 0;
}

/* Classifies, and checks what holds for every report. */
static struct risk_report classify(struct risk_run run)
{
    struct risk_report report;
    unsigned explained = 0;

    risk_classify(&run, &report);
    assert_true(report.count <= RISK_MOST_REASONS);
    for (size_t i = 0; i < report.count; i++) {
        const char *text = report.reasons[i].text;

        assert_true(*text && text_printable(text, strlen(text)));
        explained |= report.reasons[i].kinds;
    }
    assert_int_equal(explained, report.kinds);
    return report;
}

static struct risk_report shell(const char *code)
{
    return classify((struct risk_run){.code = code});
}

static bool gets_its_label(const struct example *example, const char *code)
{
    struct risk_run run = example->run;
    struct risk_report report;

    run.code = code;
    report = classify(run);
    if (report.kinds == example->kinds)
        return true;
    print_error("risk_cases.txt:%d: risks %#x, labelled %#x\n", example->line, report.kinds,
                example->kinds);
    for (size_t i = 0; i < report.count; i++)
        print_error("    %s\n", report.reasons[i].text);
    return false;
}

static void each_command_gets_its_label(void **state)
{
    const struct table *table = *state;
    size_t right = 0;

    for (size_t i = 0; i < table->count; i++)
        right += gets_its_label(&table->examples[i], buf_text(&table->examples[i].code));
    assert_true(table->count >= 250);
    assert_int_equal(right, table->count);
}

static void a_bom_and_crlf_change_nothing(void **state)
{
    const struct table *table = *state;

    for (size_t i = 0; i < table->count; i++) {
        AUTO_BUF struct buf saved = BUF_INIT(MEGABYTE);

        buf_puts(&saved, "\xef\xbb\xbf");
        for (const char *at = buf_text(&table->examples[i].code); *at; at++)
            buf_printf(&saved, "%s%c", *at == '\n' ? "\r" : "", *at);
        buf_puts(&saved, "\r\n");
        assert_true(gets_its_label(&table->examples[i], saved.data));
    }
}

static void a_reason_names_the_piece_and_what_it_does(void **state)
{
    struct risk_report report = shell("ls; cd out && rm -r  données | cat\npip install rich");

    (void)state;
    assert_int_equal(report.count, 2);
    assert_string_equal(risk_reason_for(&report, RISK_DELETE),
                        "rm -r données: deletes /workspace/out/données");
    assert_string_equal(risk_reason_for(&report, RISK_NETWORK),
                        "pip install rich: downloads and installs packages");
    assert_null(risk_reason_for(&report, RISK_ERASE));

    report =
        classify((struct risk_run){RISK_FORM_PYTHON, .code = "x = 1\nopen('/etc/a',\n 'w')\n"});
    assert_string_equal(report.reasons[0].text,
                        "open('/etc/a', 'w'): writes beyond /workspace, to /etc/a");
}

static void a_reason_holds_nothing_that_could_disguise_it(void **state)
{
    /* An escape sequence, U+202E RIGHT-TO-LEFT OVERRIDE with its end, and a stray byte. */
    struct risk_report report = shell("curl 'a\x1b[2K\n\xe2\x80\xaez\xe2\x80\xac\xff'");

    (void)state;
    assert_string_equal(report.reasons[0].text, "curl 'a [2K z ?': uses the network");
}

static void many_small_risks_do_not_crowd_out_a_grave_one(void **state)
{
    AUTO_BUF struct buf code = BUF_INIT(MEGABYTE);
    struct risk_report report;

    (void)state;
    for (int i = 0; i < 100; i++)
        buf_printf(&code, "rm %d%0300d\n", i, 0);
    buf_puts(&code, "rm -rf /");
    report = shell(code.data);
    assert_true(report.more);
    assert_string_equal(risk_reason_for(&report, RISK_ERASE), "rm -rf /: erases the whole sandbox");
    assert_false(shell("rm a; rm a; rm b").more);
}

static unsigned repeated(enum risk_form form, const char *piece, size_t bytes, const char *end)
{
    AUTO_BUF struct buf code = BUF_INIT(2 * RISK_MOST_BYTES);

    while (code.length < bytes)
        buf_puts(&code, piece);
    buf_puts(&code, end);
    return classify((struct risk_run){form, .code = code.data}).kinds;
}

static void a_megabyte_of_code_is_read_to_its_end(void **state)
{
    const unsigned erases = RISK_ERASE | RISK_DELETE;

    (void)state;
    assert_int_equal(repeated(RISK_FORM_SHELL, "n=$(grep -c \"$w\" a.txt) && echo $n >> b\n",
                              MEGABYTE, "rm -rf /"),
                     erases);
    assert_int_equal(repeated(RISK_FORM_PYTHON, "df = pd.concat([df, f(x, k=f'{y}.csv')])\n",
                              MEGABYTE, "shutil.rmtree('/')"),
                     erases);
    assert_int_equal(repeated(RISK_FORM_NODE, "rows.push({a: [1, 2], b: `${x}`});\n", MEGABYTE,
                              "fs.rmSync('/', {recursive: true})"),
                     erases);
}

static void code_past_a_limit_is_not_understood(void **state)
{
    (void)state;
    assert_int_equal(repeated(RISK_FORM_SHELL, "# note\n", RISK_MOST_BYTES - 8, ""), 0);
    assert_int_equal(repeated(RISK_FORM_SHELL, "# note\n", RISK_MOST_BYTES + 1, ""), RISK_UNKNOWN);
    assert_int_equal(repeated(RISK_FORM_SHELL, "nohup ", 100, "ls"), 0);
    assert_int_equal(repeated(RISK_FORM_SHELL, "nohup ", 10000, "ls"), RISK_UNKNOWN);
    assert_int_equal(repeated(RISK_FORM_SHELL, "a=x$a$a;", 40, ""), 0);
    assert_int_equal(repeated(RISK_FORM_SHELL, "a=x$a$a; b=$b$a;", 4000, ""), RISK_UNKNOWN);
    assert_int_equal(repeated(RISK_FORM_SHELL, "{a,b}", 500, ""), RISK_UNKNOWN);
    assert_int_equal(repeated(RISK_FORM_PYTHON, "(", 10000, ""), RISK_UNKNOWN);
    assert_int_equal(repeated(RISK_FORM_NODE, "`${", 10000, ""), RISK_UNKNOWN);
}

static size_t below(uint64_t *seed, size_t bound)
{
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (size_t)(*seed >> 33) % bound;
}

/* Appends a stretch of some example, or one random byte. */
static void add_noise(const struct table *table, uint64_t *seed, struct buf *code, size_t most)
{
    const struct buf *from = &table->examples[below(seed, table->count)].code;
    size_t start = below(seed, 2) ? 0 : below(seed, from->length);
    size_t length = 1 + below(seed, from->length - start);

    if (below(seed, 4))
        buf_append(code, from->data + start, length < most ? length : most);
    else
        buf_printf(code, "%c", (char)(1 + below(seed, 255)));
}

static void random_and_mutated_input_gives_a_sound_report(void **state)
{
    const struct table *table = *state;
    uint64_t seed = 1;

    for (int round = 0; round < 20000; round++) {
        const struct example *example = &table->examples[below(&seed, table->count)];
        size_t cut = below(&seed, example->code.length + 1);
        AUTO_BUF struct buf code = BUF_INIT(MEGABYTE);
        struct risk_run run = example->run;

        buf_append(&code, example->code.data, cut);
        for (size_t pieces = below(&seed, 8); pieces; pieces--)
            add_noise(table, &seed, &code, MEGABYTE);
        buf_puts(&code, below(&seed, 2) ? example->code.data + cut : "");
        run.code = run.input = code.data;
        classify(run);
    }
}

/* Work that grew with the square of the size, or a stack that grew with it, would not finish. */
static void long_repetitions_give_a_sound_report(void **state)
{
    static const enum risk_form forms[] = {RISK_FORM_SHELL, RISK_FORM_PYTHON, RISK_FORM_NODE};
    uint64_t seed = 2;

    for (int round = 0; round < 60; round++) {
        AUTO_BUF struct buf piece = BUF_INIT(MEGABYTE);

        add_noise(*state, &seed, &piece, 6);
        add_noise(*state, &seed, &piece, 6);
        repeated(forms[round % 3], piece.data, MEGABYTE / 8, "");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_command_gets_its_label),
        cmocka_unit_test(a_bom_and_crlf_change_nothing),
        cmocka_unit_test(a_reason_names_the_piece_and_what_it_does),
        cmocka_unit_test(a_reason_holds_nothing_that_could_disguise_it),
        cmocka_unit_test(many_small_risks_do_not_crowd_out_a_grave_one),
        cmocka_unit_test(a_megabyte_of_code_is_read_to_its_end),
        cmocka_unit_test(code_past_a_limit_is_not_understood),
        cmocka_unit_test(random_and_mutated_input_gives_a_sound_report),
        cmocka_unit_test(long_repetitions_give_a_sound_report),
    };

    return cmocka_run_group_tests(tests, load_table, free_table);
}
