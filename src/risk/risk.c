/* The classifier's entry: sets the scene of a run, and hands each program to its language. */
#include <string.h>

#include "alcove/base/scope.h"
#include "alcove/base/text.h"
#include "risk/code/risk_code.h"
#include "risk/commands/risk_command.h"
#include "risk/shell/shell.h"

/* A unit is a byte that is allocated or read again. */
enum {
    BASE_BUDGET = 2 << 20,
    BUDGET_PER_BYTE = 64,
    MOST_BUDGET = 128 << 20,
};

static const struct {
    const char *names;
    const char *containing;
    const char *why;
} loaders[] = {
    {"LD_PRELOAD LD_AUDIT LD_LIBRARY_PATH", "", "makes programs load other libraries"},
    {"BASH_ENV ZDOTDIR", "", "makes the shell run another file first"},
    {"PS4 PROMPT_COMMAND", "$(", "makes the shell run other commands"},
    {"PYTHONPATH PYTHONHOME PYTHONUSERBASE", "", "makes Python load other code"},
    {"NODE_OPTIONS", "-r ", "makes Node load other code"},
    {"NODE_OPTIONS", "--require", "makes Node load other code"},
    {"NODE_OPTIONS", "--import", "makes Node load other code"},
    {"NODE_OPTIONS", "loader", "makes Node load other code"},
    {"GIT_SSH GIT_SSH_COMMAND GIT_EXTERNAL_DIFF GIT_EXEC_PATH TAR_OPTIONS LESSOPEN", "",
     "makes a program run other commands"},
};

void risk_set_variable(struct risk_scan *scan, const char *name, const char *value)
{
    for (size_t i = 0; *value && i < COUNT_OF(loaders); i++)
        if (risk_scan_listed(loaders[i].names, name) && strstr(value, loaders[i].containing))
            risk_reason_add(scan, RISK_UNKNOWN, loaders[i].why, NULL);
    if (text_starts(name, "BASH_FUNC_"))
        risk_reason_add(scan, RISK_UNKNOWN, "replaces a command with a function", NULL);
    risk_names_set(scan, &scan->variables, name, value, NULL);
}

bool risk_assign(struct risk_scan *scan, const char *word)
{
    size_t length = shell_word_name_length(word);
    const char *equals = strchr(word, '='), *name, *value, *old;

    if (!length || !equals)
        return false;
    name = risk_scan_copy(scan, word, length);
    old = risk_names_text(&scan->variables, name);
    value = equals + 1;
    if (text_starts(word + length, "+="))
        value = risk_scan_join(scan, old ? old : ANY_TEXT, value, "");
    else if (word + length != equals)
        value = ANY_TEXT; /* one element of an array */
    risk_set_variable(scan, name, value);
    return true;
}

void risk_set_arguments(struct risk_scan *scan, struct risk_words args)
{
    struct risk_words *kept = SCAN_NEW(scan, struct risk_words);

    *kept = args;
    /* The text only tells whether a branch has changed them. */
    risk_names_set(scan, &scan->variables, "@", risk_scan_line(scan, args), kept);
}

/* The code as an editor shows it: no byte order mark, and LF for CRLF. */
static const char *clean(struct risk_scan *scan, const char *code)
{
    char *copy, *end;

    if (text_starts(code, "\xef\xbb\xbf"))
        code += 3;
    copy = end = risk_scan_alloc(scan, strlen(code) + 1);
    for (; *code; code++)
        if (code[0] != '\r' || code[1] != '\n')
            *end++ = *code;
    return copy;
}

void risk_program(struct risk_scan *scan, enum risk_form form, const char *code,
                  struct risk_words args, const char *input)
{
    const struct risk_change *mark = scan->variables.trail;
    struct risk_span piece = scan->piece;

    if (!risk_scan_enter(scan))
        return;
    risk_set_arguments(scan, args);
    if (*code && strchr(PLACEHOLDERS, *code) && !code[1 + strspn(code + 1, "\n")])
        risk_reason_add(scan, RISK_UNKNOWN, "runs code that can't be read beforehand", NULL);
    else if (form == RISK_FORM_SHELL)
        shell_walk(scan, clean(scan, code), input);
    else
        risk_code_walk(scan, form, clean(scan, code), input);
    risk_names_undo(&scan->variables, mark);
    scan->piece = piece;
    risk_scan_leave(scan);
}

/* Takes a text in, which adds to the budget. Bytes that could pass for placeholders are mended. */
static const char *admit(struct risk_scan *scan, const char *text)
{
    size_t length = strnlen(text, RISK_MOST_BYTES + 1);
    char *copy;

    scan->budget += BUDGET_PER_BYTE * (length + 1);
    if (scan->budget > MOST_BUDGET)
        scan->budget = MOST_BUDGET;
    if (length > RISK_MOST_BYTES || !risk_scan_spend(scan, 0))
        return ANY_TEXT;
    if (risk_scan_known(text))
        return text;
    copy = risk_scan_copy(scan, text, length);
    text_mend_in_place(copy);
    return copy;
}

static void admit_list(struct risk_scan *scan, const char *const *list, struct risk_words *words)
{
    for (; list && *list && risk_scan_spend(scan, 0); list++) {
        risk_scan_push(scan, words, admit(scan, *list));
        risk_path_notice(scan, *list);
    }
}

static void set_scene(struct risk_scan *scan, const struct risk_run *run)
{
    struct risk_words env = {0};

    risk_names_set(scan, &scan->variables, ".", "/workspace", NULL);
    risk_names_set(scan, &scan->variables, "HOME", "/root", NULL);
    risk_names_set(scan, &scan->variables, "TMPDIR", "/tmp", NULL);
    risk_names_set(scan, &scan->variables, "RANDOM", ANY_NAME, NULL);
    risk_names_set(scan, &scan->variables, "$", ANY_NAME, NULL);
    risk_set_arguments(scan, (struct risk_words){0});
    if (run->cwd)
        risk_path_enter(scan, admit(scan, run->cwd));
    admit_list(scan, run->env, &env);
    for (size_t i = 0; i < env.count; i++) {
        scan->piece = (struct risk_span){env.items[i], strcspn(env.items[i], "=")};
        risk_assign(scan, env.items[i]);
    }
    scan->piece = (struct risk_span){0};
}

void risk_classify(const struct risk_run *run, struct risk_report *report)
{
    struct risk_scan scan = {.report = report, .mask = run->mask, .budget = BASE_BUDGET};
    const char *input = run->input ? admit(&scan, run->input) : NULL;
    struct risk_words words = {0};

    *report = (struct risk_report){0};
    set_scene(&scan, run);
    admit_list(&scan, run->form == RISK_FORM_ARGV ? run->argv : NULL, &words);
    admit_list(&scan, run->args, &words);
    if (run->form == RISK_FORM_ARGV) {
        scan.piece.start = risk_scan_line(&scan, words);
        scan.piece.length = strlen(scan.piece.start);
        risk_command_run(&scan, words, input);
    } else if (run->code && strnlen(run->code, RISK_MOST_BYTES + 1) > RISK_MOST_BYTES) {
        scan.budget = 0;
    } else {
        risk_program(&scan, run->form, admit(&scan, run->code ? run->code : ""), words, input);
    }
    if (!risk_scan_spend(&scan, 0)) {
        scan.piece = (struct risk_span){0};
        risk_reason_add(&scan, RISK_UNKNOWN, "the run is too long or too involved to follow", NULL);
    }
    risk_scan_release(&scan);
}
