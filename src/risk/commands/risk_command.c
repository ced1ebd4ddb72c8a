/* Finds a command's program, sorts its arguments, and applies the program's row. */
#include "risk/commands/risk_command.h"

#include <string.h>

#include "alcove/base/text.h"

const char *risk_command_option(const struct risk_command *command, const char *names)
{
    for (size_t i = command->options.count; i > 0; i -= 2)
        if (risk_scan_listed(names, command->options.items[i - 2]))
            return command->options.items[i - 1];
    return NULL;
}

const char *risk_command_operand(const struct risk_command *command, size_t index)
{
    return index < command->operands.count ? command->operands.items[index] : "";
}

const char *risk_command_read(const struct risk_command *command, const char *path)
{
    if (risk_scan_listed("- /dev/stdin /dev/fd/0", path))
        return command->input ? command->input : "";
    return risk_path_contents(command->scan, path);
}

static bool takes_value(const struct risk_tool *tool, const char *option)
{
    return risk_scan_listed(tool->valued, option) || risk_scan_listed(tool->writes, option);
}

static void add_option(struct risk_command *c, const char *name, const char *value)
{
    risk_scan_push(c->scan, &c->options, name);
    risk_scan_push(c->scan, &c->options, value);
}

/* Reads --name, --name=value or a cluster of letters. True if it took `next` as a value. */
static bool read_option(struct risk_command *c, const struct risk_tool *tool, const char *word,
                        const char *next)
{
    const char *equals = strchr(word, '=');

    if (takes_value(tool, word)) {
        add_option(c, word, next);
        return true;
    }
    if (word[1] == '-') {
        add_option(c, equals ? risk_scan_copy(c->scan, word, (size_t)(equals - word)) : word,
                   equals ? equals + 1 : "");
        return false;
    }
    while (*++word && risk_scan_spend(c->scan, 0)) {
        const char *name = risk_scan_copy(c->scan, (char[]){'-', *word}, 2);

        if (takes_value(tool, name)) {
            add_option(c, name, word[1] ? word + 1 : next);
            return !word[1];
        }
        add_option(c, name, "");
    }
    return false;
}

/* What follows Python's -c or -m belongs to the code. */
static bool options_ended(const struct risk_command *c, const struct risk_tool *tool)
{
    return tool->handler == risk_wrapper_python && c->options.count &&
           risk_scan_listed("-c -m", c->options.items[c->options.count - 2]);
}

static void sort_arguments(struct risk_command *c, const struct risk_tool *tool)
{
    bool ended = false;

    for (size_t i = 0; i < c->args.count && risk_scan_spend(c->scan, 8); i++) {
        const char *word = c->args.items[i];

        if (!ended && text_equal(word, "--")) {
            ended = true;
        } else if (!ended && word[0] == '-' && word[1]) {
            i += read_option(c, tool, word, i + 1 < c->args.count ? c->args.items[i + 1] : "");
            ended = options_ended(c, tool);
        } else if (tool->wraps) {
            c->operands = risk_scan_rest(c->args, i);
            return;
        } else {
            risk_scan_push(c->scan, &c->operands, word);
        }
    }
}

static void apply(struct risk_command *c, const struct risk_tool *tool)
{
    struct risk_verb usual = {.kinds = tool->kinds, .why = tool->why, .handler = tool->handler};
    const struct risk_verb *verb;

    sort_arguments(c, tool);
    verb = risk_catalog_verb(c);
    if (!verb)
        verb = &usual;
    if (verb->kinds)
        risk_reason_add(c->scan, verb->kinds, verb->why, NULL);
    for (size_t i = 0; i < c->options.count; i += 2)
        if (risk_scan_listed(tool->writes, c->options.items[i]))
            risk_path_write(c->scan, c->options.items[i + 1]);
    if (verb->handler)
        verb->handler(c);
}

/* A program counts as itself in any bin folder, and python3.11 counts as python. */
static const char *program_name(struct risk_scan *scan, const char *word)
{
    const char *slash = strrchr(word, '/'), *name = slash ? slash + 1 : word;
    size_t stem = strcspn(name, "0123456789");

    if (slash && (slash - word < 3 || !text_starts(slash - 3, "bin/")))
        return word;
    if (name[stem] && !name[stem + strspn(name + stem, "0123456789.")]) {
        const char *bare = risk_scan_copy(scan, name, stem);

        if (risk_scan_listed("python pypy pip", bare))
            return bare;
    }
    return name;
}

/* A file that is run directly says in its first line what it is. */
static void run_file(struct risk_command *c, const char *path)
{
    const char *code = risk_path_contents(c->scan, path);
    size_t length = text_starts(code, "#!") ? strcspn(code, "\n") : 0;
    const char *line = risk_scan_copy(c->scan, code, length);

    if (strstr(line, "python"))
        risk_wrapper_script(c, RISK_FORM_PYTHON, path, c->args);
    else if (strstr(line, "node"))
        risk_wrapper_script(c, RISK_FORM_NODE, path, c->args);
    else if (!length || strstr(line, "sh"))
        risk_wrapper_script(c, RISK_FORM_SHELL, path, c->args);
    else
        risk_reason_add(c->scan, RISK_UNKNOWN, "runs a script in another language", NULL);
}

static void run(struct risk_command *c, const char *program)
{
    const struct risk_tool *tool = risk_catalog_tool(c->name);

    if (!tool && strchr(program, '/'))
        run_file(c, program);
    else if (!risk_scan_known(c->name))
        risk_reason_add(c->scan, RISK_UNKNOWN, "runs a command that is only known when it runs",
                        NULL);
    else if (c->args.count == 1 && risk_scan_listed("--version -version --help", c->args.items[0]))
        return;
    else if (tool)
        apply(c, tool);
    else
        risk_reason_add(c->scan, RISK_UNKNOWN, "runs a program that is not known:", program);
}

const char *risk_command_run(struct risk_scan *scan, struct risk_words words, const char *input)
{
    struct risk_command command = {
        .scan = scan, .args = risk_scan_rest(words, 1), .input = input, .output = ANY_TEXT};

    for (size_t i = 0; i < words.count && risk_scan_spend(scan, 0); i++)
        risk_scan_spend(scan, strlen(words.items[i]));
    if (!words.count || !risk_scan_enter(scan))
        return ANY_TEXT;
    command.name = program_name(scan, words.items[0]);
    run(&command, words.items[0]);
    risk_scan_leave(scan);
    return command.output;
}
