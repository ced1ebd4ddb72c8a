/* Commands that change the shell's state, and those whose output can be foreseen. */
#include <string.h>

#include "alcove/base/text.h"
#include "risk/commands/risk_command.h"
#include "risk/shell/shell.h"

void risk_builtin_silent(struct risk_command *c)
{
    c->output = "";
}

void risk_builtin_cd(struct risk_command *c)
{
    struct risk_names *variables = &c->scan->variables;
    const char *here = risk_names_text(variables, "."), *to = risk_command_operand(c, 0);
    /* pushd and popd remember one folder. */
    const char *memory = text_equal(c->name, "cd") ? "OLDPWD" : "pushd";
    bool pops = text_equal(c->name, "popd");

    if (pops || text_equal(to, "-"))
        to = risk_names_text(variables, memory);
    else if (!c->operands.count)
        to = risk_names_text(variables, "HOME");
    risk_names_set(c->scan, variables, memory, pops ? ANY_TEXT : here, NULL);
    risk_path_enter(c->scan, to ? to : ANY_TEXT);
    c->output = "";
}

void risk_builtin_declare(struct risk_command *c)
{
    struct risk_scan *scan = c->scan;

    for (size_t i = 0; i < c->operands.count; i++) {
        const char *word = c->operands.items[i];

        if (scan->locals && text_equal(c->name, "local")) {
            const char *name = risk_scan_copy(scan, word, risk_variable_name_length(word));
            const char *outer = risk_names_text(&scan->variables, name);

            risk_scan_push(scan, scan->locals, name);
            risk_scan_push(scan, scan->locals, outer ? outer : ANY_TEXT);
        }
        risk_variable_assign(scan, word);
    }
    c->output = c->operands.count ? "" : ANY_TEXT;
}

/* `read` gives its variable a line of the input; all else that sets one makes it unknown. */
void risk_builtin_read(struct risk_command *c)
{
    const char *value = ANY_TEXT;

    if (text_equal(c->name, "read") && c->operands.count == 1 && c->input && *c->input &&
        strnlen(c->input, 256) < 256 && !strpbrk(c->input, "*\n" EVERY_FILE))
        value = c->input;
    for (size_t i = 0; i < c->operands.count; i++) {
        const char *word = c->operands.items[i];

        risk_variable_set(c->scan, risk_scan_copy(c->scan, word, risk_variable_name_length(word)),
                          value);
    }
    c->output = "";
}

void risk_builtin_set(struct risk_command *c)
{
    if (c->operands.count && c->operands.items[0][0] != '+')
        risk_variable_set_arguments(c->scan, c->operands);
    c->output = c->args.count ? "" : ANY_TEXT;
}

void risk_builtin_shift(struct risk_command *c)
{
    struct risk_names *variables = &c->scan->variables;
    struct risk_words *args = risk_names_data(variables, "@");

    if (c->args.count || text_equal(risk_names_text(variables, "@"), ANY_TEXT))
        risk_names_set(c->scan, variables, "@", ANY_TEXT, args);
    else
        risk_variable_set_arguments(c->scan, risk_scan_rest(*args, 1));
    c->output = "";
}

/* Runs code in this very shell. */
static void evaluate(struct risk_command *c, const char *code)
{
    if (text_equal(code, ANY_TEXT)) {
        risk_reason_add(c->scan, RISK_UNKNOWN, "runs code that can't be read beforehand", NULL);
        risk_path_enter(c->scan, ANY_TEXT);
        c->scan->uncertain++;
    } else if (risk_scan_spend(c->scan, strlen(code))) {
        shell_walk(c->scan, code, c->input);
    }
}

void risk_builtin_eval(struct risk_command *c)
{
    evaluate(c, risk_scan_line(c->scan, c->args));
}

void risk_builtin_source(struct risk_command *c)
{
    const char *path = risk_command_operand(c, 0), *code = risk_command_read(c, path);

    /* These only set variables. */
    if (text_equal(code, ANY_TEXT) &&
        (text_ends(path, "bin/activate") || text_equal(path, "/etc/os-release")))
        return;
    evaluate(c, code);
}

/* The handler runs later, in whatever folder the script has reached by then. */
void risk_builtin_trap(struct risk_command *c)
{
    const struct risk_change *mark = c->scan->variables.changes;

    if (c->operands.count < 2 || text_equal(c->operands.items[0], "-"))
        return;
    risk_path_enter(c->scan, ANY_TEXT);
    c->scan->uncertain++;
    evaluate(c, c->operands.items[0]);
    c->scan->uncertain--;
    risk_names_undo(&c->scan->variables, mark);
}

void risk_builtin_echo(struct risk_command *c)
{
    size_t first = 0;
    bool escapes = false;

    while (first < c->args.count && risk_scan_listed("-n -e -E -ne -en", c->args.items[first]))
        escapes |= strchr(c->args.items[first++], 'e') != NULL;
    c->output = risk_scan_line(c->scan, risk_scan_rest(c->args, first));
    if (escapes)
        c->output = risk_escape_decode(c->scan, c->output, strlen(c->output));
    if (!text_equal(c->output, ANY_TEXT))
        c->output = risk_scan_join(c->scan, c->output, "\n", "");
}

void risk_builtin_printf(struct risk_command *c)
{
    const char *format = risk_command_operand(c, 0), *variable = risk_command_option(c, "-v");

    format = risk_escape_decode(c->scan, format, strlen(format));
    if (c->operands.count == 2 && text_starts(format, "%s") && !strchr(format + 2, '%'))
        c->output = risk_scan_join(c->scan, c->operands.items[1], format + 2, "");
    else if (!strchr(format, '%'))
        c->output = format;
    else if (!strpbrk(format, "/\n") && !strstr(format, "%s"))
        c->output = ANY_NAME;
    if (variable)
        risk_variable_set(c->scan, variable, c->output);
}

void risk_builtin_cat(struct risk_command *c)
{
    if (c->operands.count <= 1 && !c->options.count)
        c->output = risk_command_read(c, c->operands.count ? c->operands.items[0] : "-");
}

/* Some of the names that `ls` or `find` gave are still in the same folder. */
void risk_builtin_filter(struct risk_command *c)
{
    size_t length = c->input ? strnlen(c->input, 256) : 0;

    if (length && length < 256 && strcspn(c->input, "*\n " ANY_NAME EVERY_FILE) == length - 1 &&
        c->input[length - 1] != '\n')
        c->output =
            risk_scan_join(c->scan, risk_scan_copy(c->scan, c->input, length - 1), ANY_NAME, "");
}

void risk_builtin_pwd(struct risk_command *c)
{
    c->output = risk_names_text(&c->scan->variables, ".");
}

void risk_builtin_ls(struct risk_command *c)
{
    const char *what = risk_command_operand(c, 0);

    if (risk_command_option(c, "-I --ignore --hide -l"))
        return;
    if (c->operands.count == 1 && strchr(what, '*'))
        c->output = what;
    else if (c->operands.count <= 1)
        c->output = text_equal(risk_path_resolve(c->scan, what), risk_path_resolve(c->scan, "."))
                        ? "*"
                        : ANY_NAME;
}

void risk_builtin_name(struct risk_command *c)
{
    c->output = ANY_NAME;
}

void risk_builtin_dirname(struct risk_command *c)
{
    const char *path = risk_command_operand(c, 0), *slash = strrchr(path, '/');

    if (path[0] != ANY_TEXT[0] && (!slash || (slash > path && slash[1])))
        c->output = slash ? risk_scan_copy(c->scan, path, (size_t)(slash - path)) : ".";
}

void risk_builtin_realpath(struct risk_command *c)
{
    if (c->operands.count == 1 && !risk_command_option(c, "--relative-to"))
        c->output = risk_path_resolve(c->scan, c->operands.items[0]);
}

void risk_builtin_mktemp(struct risk_command *c)
{
    const char *pattern = risk_command_operand(c, 0);

    c->output = risk_path_temporary(c->scan);
    if (strchr(pattern, '/')) {
        risk_path_write(c->scan, pattern);
        c->output = pattern;
    }
}
