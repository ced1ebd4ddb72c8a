/* Walks a shell program in the order in which it would run. */
#include <string.h>

#include "alcove/base/text.h"
#include "risk/shell/shell.h"

enum {
    MOST_ROUNDS = 32,        /* of a loop; the remaining items share one */
    MOST_APPENDED_TO = 4096, /* bytes of a file that is still tracked through >> */
};

struct streams {
    const char *input;
    const char *file; /* where stdout goes, or NULL */
    const char *kept; /* what that file starts with */
};

static const char *walk(struct risk_scan *scan, struct shell_node *node, const char *input);

static void redirect(struct risk_scan *scan, const struct shell_redirect *r, struct streams *io)
{
    const char *target = shell_expand_text(scan, r->word);

    if (r->kind == SHELL_HERE) {
        io->input = r->standard ? target : io->input;
    } else if (text_starts(target, "/dev/tcp/") || text_starts(target, "/dev/udp/")) {
        if (!risk_path_is_loopback(target + strlen("/dev/tcp/")))
            risk_reason_add(scan, RISK_NETWORK, "opens a network connection", NULL);
        io->input = ANY_TEXT;
    } else if (r->kind == SHELL_READ) {
        io->input = r->standard ? risk_path_contents(scan, target) : io->input;
    } else if (r->kind != SHELL_DUPLICATE || target[strspn(target, "0123456789-")]) {
        if (r->standard) {
            io->file = risk_path_resolve(scan, target);
            io->kept = r->kind == SHELL_APPEND ? risk_path_contents(scan, target) : "";
        }
        risk_path_write(scan, target);
    } else if (text_equal(target, "-") || target[0] > '2') {
        io->input = ANY_TEXT;
    }
}

/* NULL if the first word names no function. */
static const char *walk_function(struct risk_scan *scan, struct risk_words words, const char *input)
{
    struct risk_names *variables = &scan->variables;
    struct shell_node *function =
        risk_names_data(variables, risk_scan_join(scan, words.items[0], "()", ""));
    struct risk_words locals = {0}, *outer = scan->locals;
    const char *text, *output;
    void *args;

    if (!function)
        return NULL;
    if (function->called) {
        risk_reason_add(scan, RISK_UNKNOWN, "is a function that calls itself", NULL);
        return ANY_TEXT;
    }
    text = risk_names_text(variables, "@");
    args = risk_names_data(variables, "@");
    risk_variable_set_arguments(scan, risk_scan_rest(words, 1));
    function->called = true;
    scan->locals = &locals;
    output = walk(scan, function->children, input);
    scan->locals = outer;
    function->called = false;
    for (size_t i = locals.count; i > 0; i -= 2)
        risk_names_set(scan, variables, locals.items[i - 2], locals.items[i - 1], NULL);
    risk_names_set(scan, variables, "@", text, args);
    return output;
}

static const char *walk_simple(struct risk_scan *scan, const struct shell_node *node,
                               const char *input)
{
    const struct shell_word *command = node->words, *word;
    const struct risk_change *mark;
    struct risk_words words = {0};
    const char *output;

    while (command && command->assigns)
        command = command->next;
    scan->uncertain += shell_parse_is_test(node);
    for (word = command; word && risk_scan_spend(scan, 0); word = word->next) {
        if (word->assigns && words.count &&
            risk_scan_listed("export local declare readonly typeset", words.items[0]))
            risk_scan_push(scan, &words, shell_expand_text(scan, word));
        else
            shell_expand_fields(scan, word, &words);
    }
    scan->uncertain -= shell_parse_is_test(node);
    mark = scan->variables.changes;
    for (word = node->words; word != command && risk_scan_spend(scan, 0); word = word->next)
        risk_variable_assign(scan, shell_expand_text(scan, word));
    if (!words.count)
        return node->redirects ? ANY_TEXT : "";
    output = walk_function(scan, words, input);
    if (!output)
        output = scan->walkers->command(scan, words, input);
    /* Assignments before a command end with it, but what the command itself set does not. */
    if (command != node->words)
        risk_names_widen(scan, &scan->variables, mark);
    return output;
}

static const char *walk_children(struct risk_scan *scan, const struct shell_node *node,
                                 const char *input)
{
    const char *output = "";

    scan->uncertain++;
    for (const struct shell_word *word = node->words; word; word = word->next)
        shell_expand_text(scan, word);
    scan->uncertain--;
    for (struct shell_node *child = node->children; child && risk_scan_spend(scan, 0);
         child = child->next) {
        const char *more = walk(scan, child, input);

        if (*more)
            output = *output ? ANY_TEXT : more;
    }
    return output;
}

static bool is_unconditional(const struct shell_node *list)
{
    for (const struct shell_node *child = list->children; child; child = child->next)
        if (child->kind != SHELL_SIMPLE)
            return false;
    return true;
}

static void walk_for(struct risk_scan *scan, const struct shell_node *node, const char *input)
{
    struct risk_words items = {0};

    for (const struct shell_word *word = node->words; word; word = word->next)
        shell_expand_fields(scan, word, &items);
    for (size_t i = 0; i == 0 || i < items.count; i++) {
        bool last = i == MOST_ROUNDS || !items.count || scan->spent > scan->budget / 2;
        const char *item = last ? ANY_TEXT : items.items[i];

        /* A body with conditions may act on only some of what a glob or `find` gives. */
        if (strpbrk(item, "*" EVERY_FILE) && !is_unconditional(node->children))
            item = risk_scan_join(scan, risk_scan_copy(scan, item, strcspn(item, "*" EVERY_FILE)),
                                  ANY_NAME, "");
        risk_variable_set(scan, node->name, item);
        walk(scan, node->children, input);
        if (last)
            break;
    }
}

static const char *walk_kind(struct risk_scan *scan, struct shell_node *node, const char *input)
{
    const struct risk_change *mark = scan->variables.changes;
    const char *output = "";

    switch (node->kind) {
    case SHELL_SIMPLE:
        return walk_simple(scan, node, input);
    case SHELL_LIST:
        return walk_children(scan, node, input);
    case SHELL_PIPELINE:
        for (struct shell_node *child = node->children; child; child = child->next)
            input = output = shell_walk_subshell(scan, child, input);
        break;
    case SHELL_SUBSHELL:
        output = walk_children(scan, node, input);
        risk_names_undo(&scan->variables, mark);
        break;
    case SHELL_BRANCH:
        output = *walk_children(scan, node, input) ? ANY_TEXT : "";
        risk_names_widen(scan, &scan->variables, mark);
        break;
    case SHELL_FOR:
        walk_for(scan, node, input);
        return ANY_TEXT;
    case SHELL_FUNCTION:
        risk_names_set(scan, &scan->variables, risk_scan_join(scan, node->name, "()", ""), NULL,
                       node);
        break;
    }
    return output;
}

static const char *walk(struct risk_scan *scan, struct shell_node *node, const char *input)
{
    struct streams io = {.input = input};
    struct risk_span outer = scan->piece;
    const char *output;

    if (!risk_scan_enter(scan))
        return ANY_TEXT;
    if (node->source.length)
        scan->piece = node->source;
    for (const struct shell_redirect *r = node->redirects; r && risk_scan_spend(scan, 0);
         r = r->next)
        redirect(scan, r, &io);
    output = walk_kind(scan, node, io.input);
    if (io.file) {
        if (*io.kept == ANY_TEXT[0] || strnlen(io.kept, MOST_APPENDED_TO) == MOST_APPENDED_TO)
            output = ANY_TEXT;
        else if (*io.kept)
            output = risk_scan_join(scan, io.kept, output, "");
        risk_path_store(scan, io.file, output);
        output = "";
    }
    scan->piece = outer;
    risk_scan_leave(scan);
    return output;
}

const char *shell_walk_subshell(struct risk_scan *scan, struct shell_node *node, const char *input)
{
    const struct risk_change *mark = scan->variables.changes;
    const char *output = walk(scan, node, input);

    risk_names_undo(&scan->variables, mark);
    return output;
}

void shell_walk(struct risk_scan *scan, const char *code, const char *input)
{
    struct shell_parser parser = {.scan = scan, .at = code};
    struct risk_span outer = scan->piece;
    struct shell_node *line;

    /* Line by line, as bash does: what comes before a syntax error still runs. */
    while ((line = shell_parse_line(&parser)) && !parser.failed)
        walk(scan, line, input);
    if (parser.failed && risk_scan_spend(scan, 0))
        risk_reason_add(scan, RISK_UNKNOWN, "can't be read as a shell command", NULL);
    scan->piece = outer;
}
