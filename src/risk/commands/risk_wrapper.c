/* Programs that run other programs, and the interpreters. */
#include <string.h>

#include "alcove/base/buf.h"
#include "alcove/base/text.h"
#include "risk/commands/risk_command.h"

/* Modules that `python -m` may run: some are commands with rows of their own. */
static const char command_modules[] =
    "pip venv virtualenv ensurepip uv pipx black playwright spacy";
static const char harmless_modules[] = "json.tool http.server py_compile compileall platform site "
                                       "sysconfig calendar base64 tokenize ast dis markitdown";

static void run_from(struct risk_command *c, size_t first)
{
    c->output = risk_command_run(c->scan, risk_scan_rest(c->operands, first), c->input);
}

void risk_wrapper_plain(struct risk_command *c)
{
    run_from(c, 0);
}

/* The first operand is the wrapper's own, as in `timeout 5 make`. */
void risk_wrapper_second(struct risk_command *c)
{
    if (text_equal(risk_command_operand(c, 1), "-c"))
        risk_program(c->scan, RISK_FORM_SHELL, risk_command_operand(c, 2), (struct risk_words){0},
                     c->input);
    else
        run_from(c, 1);
}

/* env and sudo, which can set the folder and variables first. */
void risk_wrapper_env(struct risk_command *c)
{
    const struct risk_change *mark = c->scan->variables.changes;
    const char *folder = risk_command_option(c, "-C -D --chdir");
    const char *line = risk_command_option(c, "-S --split-string");
    size_t first = text_equal(risk_command_operand(c, 0), "-");

    if (folder)
        risk_path_enter(c->scan, folder);
    while (first < c->operands.count && risk_variable_assign(c->scan, c->operands.items[first]))
        first++;
    if (line && *line)
        risk_program(c->scan, RISK_FORM_SHELL,
                     risk_scan_join(c->scan, line, " ", risk_scan_line(c->scan, c->operands)),
                     (struct risk_words){0}, c->input);
    else if (first == c->operands.count && risk_command_option(c, "-s -i") && c->input)
        risk_wrapper_script(c, RISK_FORM_SHELL, "-", (struct risk_words){0});
    else
        run_from(c, first);
    risk_names_undo(&c->scan->variables, mark);
}

static const char *replace(struct risk_scan *scan, const char *word, const char *mark,
                           const char *item)
{
    AUTO_BUF struct buf filled = BUF_INIT(RISK_MOST_BYTES);

    for (const char *at; *mark && (at = strstr(word, mark)); word = at + strlen(mark)) {
        if (!risk_scan_spend(scan, strlen(item)))
            return ANY_TEXT;
        buf_append(&filled, word, (size_t)(at - word));
        buf_puts(&filled, item);
    }
    buf_puts(&filled, word);
    return filled.overflow ? ANY_TEXT : risk_scan_copy(scan, buf_text(&filled), filled.length);
}

const char *risk_wrapper_fill(struct risk_scan *scan, struct risk_words words, const char *mark,
                              const char *item)
{
    struct risk_words filled = {0};

    /* A script with conditions may act on only some of what was found. */
    for (size_t i = 0; i < words.count && risk_scan_spend(scan, strlen(words.items[i])); i++)
        if (strpbrk(item, "*" EVERY_FILE) &&
            (strstr(words.items[i], "&&") || strstr(words.items[i], "||") ||
             strstr(words.items[i], "if ")))
            item = risk_path_sibling(scan, item);

    for (size_t i = 0; i < words.count && risk_scan_spend(scan, 0); i++)
        risk_scan_push(scan, &filled, replace(scan, words.items[i], mark, item));
    return risk_command_run(scan, filled, NULL);
}

void risk_wrapper_xargs(struct risk_command *c)
{
    const char *file = risk_command_option(c, "-a --arg-file");
    const char *input = risk_command_read(c, file ? file : "-");
    const char *mark = risk_command_option(c, "-I -i --replace");
    const char *separators = mark ? "\n" : " \t\n";
    struct risk_words words = {0};

    risk_scan_spend(c->scan, strlen(input));
    for (size_t i = 0; !mark && i < c->operands.count; i++)
        risk_scan_push(c->scan, &words, c->operands.items[i]);
    while (c->operands.count && *(input += strspn(input, separators)) &&
           risk_scan_spend(c->scan, 0)) {
        const char *item = risk_scan_copy(c->scan, input, strcspn(input, separators));

        input += strlen(item);
        if (mark)
            risk_wrapper_fill(c->scan, c->operands, *mark ? mark : "{}", item);
        else
            risk_scan_push(c->scan, &words, item);
    }
    risk_command_run(c->scan, words, NULL);
}

/* su and watch hand a line to a shell. */
void risk_wrapper_line(struct risk_command *c)
{
    const char *line = risk_command_option(c, "-c --command");

    if (text_equal(c->name, "watch"))
        line = risk_scan_line(c->scan, c->operands);
    risk_program(c->scan, RISK_FORM_SHELL, line ? line : risk_command_read(c, "-"),
                 (struct risk_words){0}, line ? c->input : NULL);
}

void risk_wrapper_script(struct risk_command *c, enum risk_form form, const char *path,
                         struct risk_words args)
{
    const char *code = risk_command_read(c, path);

    if (text_equal(path, "-") || text_starts(path, "/dev/"))
        risk_program(c->scan, form, code, args, NULL);
    else if (text_equal(code, ANY_TEXT))
        risk_reason_add(c->scan, RISK_UNKNOWN, "runs a file that can't be read beforehand:", path);
    else
        risk_program(c->scan, form, code, args, c->input);
}

/* An interpreter runs its first operand, or else its input. */
static void interpret(struct risk_command *c, enum risk_form form)
{
    risk_wrapper_script(c, form, c->operands.count ? c->operands.items[0] : "-",
                        risk_scan_rest(c->operands, 1));
}

void risk_wrapper_shell(struct risk_command *c)
{
    if (risk_command_option(c, "-n"))
        return;
    if (risk_command_option(c, "-c"))
        risk_program(c->scan, RISK_FORM_SHELL, risk_command_operand(c, 0),
                     risk_scan_rest(c->operands, 2), c->input);
    else if (risk_command_option(c, "-s"))
        risk_wrapper_script(c, RISK_FORM_SHELL, "-", c->operands);
    else
        interpret(c, RISK_FORM_SHELL);
}

static void run_module(struct risk_command *c, const char *module)
{
    struct risk_words words = {0};

    if (risk_scan_listed(harmless_modules, module))
        return;
    if (!risk_scan_listed(command_modules, module)) {
        risk_reason_add(c->scan, RISK_UNKNOWN, "runs a module that is not known:", module);
        return;
    }
    risk_scan_push(c->scan, &words, module);
    for (size_t i = 0; i < c->operands.count; i++)
        risk_scan_push(c->scan, &words, c->operands.items[i]);
    risk_command_run(c->scan, words, c->input);
}

void risk_wrapper_python(struct risk_command *c)
{
    const char *code = risk_command_option(c, "-c"), *module = risk_command_option(c, "-m");

    if (code)
        risk_program(c->scan, RISK_FORM_PYTHON, code, c->operands, c->input);
    else if (module)
        run_module(c, module);
    else
        interpret(c, RISK_FORM_PYTHON);
}

void risk_wrapper_node(struct risk_command *c)
{
    const char *code = risk_command_option(c, "-e --eval -p --print -pe");

    if (risk_command_option(c, "-r --require --import --loader"))
        risk_reason_add(c->scan, RISK_UNKNOWN, "makes Node load other code", NULL);
    if (code)
        risk_program(c->scan, RISK_FORM_NODE, code, c->operands, c->input);
    else
        interpret(c, RISK_FORM_NODE);
}
