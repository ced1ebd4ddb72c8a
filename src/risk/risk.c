/* The classifier's entry: sets up a run's variables and budget, and starts the walk. */
#include "alcove/risk/risk.h"

#include <string.h>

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

static const struct risk_walkers walkers = {shell_walk, risk_command_run, risk_code_walk};

/* Adds to the budget for a text. Bytes that could pass for placeholders are replaced. */
static const char *add_input(struct risk_scan *scan, const char *text)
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

static void add_inputs(struct risk_scan *scan, const char *const *list, struct risk_words *words)
{
    for (; list && *list && risk_scan_spend(scan, 0); list++) {
        risk_scan_push(scan, words, add_input(scan, *list));
        risk_path_notice(scan, *list);
    }
}

static void set_environment(struct risk_scan *scan, const struct risk_run *run)
{
    struct risk_words env = {0};

    risk_names_set(scan, &scan->variables, ".", "/workspace", NULL);
    risk_names_set(scan, &scan->variables, "HOME", "/root", NULL);
    risk_names_set(scan, &scan->variables, "TMPDIR", "/tmp", NULL);
    risk_names_set(scan, &scan->variables, "RANDOM", ANY_NAME, NULL);
    risk_names_set(scan, &scan->variables, "$", ANY_NAME, NULL);
    risk_variable_set_arguments(scan, (struct risk_words){0});
    if (run->cwd)
        risk_path_enter(scan, add_input(scan, run->cwd));
    add_inputs(scan, run->env, &env);
    for (size_t i = 0; i < env.count; i++) {
        scan->piece = (struct risk_span){env.items[i], strcspn(env.items[i], "=")};
        risk_variable_assign(scan, env.items[i]);
    }
    scan->piece = (struct risk_span){0};
}

void risk_classify(const struct risk_run *run, struct risk_report *report)
{
    struct risk_scan scan = {
        .walkers = &walkers, .report = report, .mask = run->mask, .budget = BASE_BUDGET};
    const char *input = run->input ? add_input(&scan, run->input) : NULL;
    struct risk_words words = {0};

    *report = (struct risk_report){0};
    set_environment(&scan, run);
    add_inputs(&scan, run->form == RISK_FORM_ARGV ? run->argv : NULL, &words);
    add_inputs(&scan, run->args, &words);
    if (run->form == RISK_FORM_ARGV) {
        scan.piece.start = risk_scan_line(&scan, words);
        scan.piece.length = strlen(scan.piece.start);
        risk_command_run(&scan, words, input);
    } else if (run->code && strnlen(run->code, RISK_MOST_BYTES + 1) > RISK_MOST_BYTES) {
        scan.budget = 0;
    } else {
        risk_program(&scan, run->form, add_input(&scan, run->code ? run->code : ""), words, input);
    }
    if (!risk_scan_spend(&scan, 0)) {
        scan.piece = (struct risk_span){0};
        risk_reason_add(&scan, RISK_UNKNOWN, "the run is too long or too involved to follow", NULL);
    }
    risk_scan_release(&scan);
}
