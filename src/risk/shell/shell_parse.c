/* The shell's grammar, by recursive descent. */
#include <string.h>

#include "alcove/base/scope.h"
#include "alcove/base/text.h"
#include "risk/shell/shell.h"

struct shell_here {
    struct shell_redirect *redirect;
    const char *delimiter;
    bool expands, strips_tabs;
    struct shell_here *next;
};

static struct shell_node *parse_command(struct shell_parser *p);

static struct shell_node *node_of(struct shell_parser *p, enum shell_node_kind kind,
                                  struct shell_node *children)
{
    struct shell_node *node = SCAN_NEW(p->scan, struct shell_node);

    node->kind = kind;
    node->children = children;
    return node;
}

static void skip_blanks(struct shell_parser *p)
{
    for (p->at += strspn(p->at, " \t"); text_starts(p->at, "\\\n"); p->at += strspn(p->at, " \t"))
        p->at += 2;
    if (*p->at == '#')
        p->at = strchrnul(p->at, '\n');
}

/* Whether an operator, or a whole reserved word, comes next. */
static bool sees(struct shell_parser *p, const char *token)
{
    skip_blanks(p);
    return *p->at == *token && text_starts(p->at, token) &&
           (strchr(";&|()<>", *token) || strchr(" \t\n;&|()<>", p->at[strlen(token)]));
}

static bool accept(struct shell_parser *p, const char *token)
{
    if (p->failed || !sees(p, token))
        return false;
    p->at += strlen(token);
    return true;
}

static void expect(struct shell_parser *p, const char *token)
{
    if (!accept(p, token))
        p->failed = true;
}

static struct shell_word *next_word(struct shell_parser *p)
{
    skip_blanks(p);
    return shell_word_parse(p);
}

static void read_document(struct shell_parser *p, const struct shell_here *here)
{
    const char *start = p->at, *end = p->at;
    size_t length = strlen(here->delimiter);
    char *text, *out;

    while (*p->at) {
        const char *line = p->at + (here->strips_tabs ? strspn(p->at, "\t") : 0);
        const char *stop = strchrnul(line, '\n');

        p->at = *stop ? stop + 1 : stop;
        if ((size_t)(stop - line) == length && text_starts(line, here->delimiter))
            break;
        end = p->at;
    }
    text = out = risk_scan_alloc(p->scan, (size_t)(end - start) + 1);
    for (; start < end; start++)
        if (!here->strips_tabs || *start != '\t' || (out > text && out[-1] != '\n'))
            *out++ = *start;
    here->redirect->word = shell_word_document(p, text, here->expands);
}

static void end_line(struct shell_parser *p)
{
    p->at += *p->at == '\n';
    for (; p->first_here; p->first_here = p->first_here->next)
        read_document(p, p->first_here);
}

void shell_parse_skip_lines(struct shell_parser *parser)
{
    for (skip_blanks(parser); *parser->at == '\n'; skip_blanks(parser))
        end_line(parser);
}

/* Queues a here-document, whose delimiter was read from `start` on. */
static void await_document(struct shell_parser *p, struct shell_redirect *redirect,
                           const char *start, bool strips_tabs)
{
    struct shell_here *here = SCAN_NEW(p->scan, struct shell_here);
    char *out = risk_scan_alloc(p->scan, (size_t)(p->at - start) + 1);

    *here = (struct shell_here){redirect, out, true, strips_tabs, NULL};
    for (; start < p->at; start++) {
        if (strchr("'\"\\", *start))
            here->expands = false;
        else
            *out++ = *start;
    }
    *(p->first_here ? &p->last_here->next : &p->first_here) = here;
    p->last_here = here;
}

/* NULL if no redirection comes next. */
static struct shell_redirect *parse_redirect(struct shell_parser *p)
{
    static const struct {
        const char *token;
        enum shell_redirect_kind kind;
    } operators[] = {
        {"<<<", SHELL_HERE}, {"<<-", SHELL_HERE},  {"<<", SHELL_HERE},      {"&>>", SHELL_APPEND},
        {"&>", SHELL_WRITE}, {">>", SHELL_APPEND}, {">&", SHELL_DUPLICATE}, {"<&", SHELL_DUPLICATE},
        {">|", SHELL_WRITE}, {"<>", SHELL_APPEND}, {">", SHELL_WRITE},      {"<", SHELL_READ},
    };
    const char *at;

    skip_blanks(p);
    at = p->at + strspn(p->at, "0123456789");
    if (p->failed || !*at || !strchr("<>&", *at) || at[1] == '(')
        return NULL;
    for (size_t i = 0; i < COUNT_OF(operators); i++) {
        const char *token = operators[i].token;
        struct shell_redirect *redirect;

        if (!text_starts(at, token))
            continue;
        redirect = SCAN_NEW(p->scan, struct shell_redirect);
        redirect->kind = operators[i].kind;
        redirect->standard = at == p->at || *p->at <= '1';
        p->at = at + strlen(token);
        skip_blanks(p);
        at = p->at;
        if (!(redirect->word = shell_word_parse(p)))
            p->failed = true;
        else if (redirect->kind == SHELL_HERE && !text_equal(token, "<<<"))
            await_document(p, redirect, at, text_equal(token, "<<-"));
        return redirect;
    }
    return NULL;
}

static struct shell_node *parse_pipeline(struct shell_parser *p)
{
    struct shell_node *first = parse_command(p), *last = first;

    while (!sees(p, "||") && (accept(p, "|&") || accept(p, "|"))) {
        shell_parse_skip_lines(p);
        last = last->next = parse_command(p);
    }
    return first == last ? first : node_of(p, SHELL_PIPELINE, first);
}

bool shell_parse_is_test(const struct shell_node *node)
{
    const char *source = node->source.start;

    return source && (source[0] == '[' || text_starts(source, "test "));
}

/* Commands other than tests are taken to succeed: what follows && runs, what follows || might. */
static struct shell_node *parse_chain(struct shell_parser *p)
{
    struct shell_node *first = parse_pipeline(p), *last = first;
    bool certain;

    while ((certain = accept(p, "&&")) || accept(p, "||")) {
        shell_parse_skip_lines(p);
        last = last->next =
            certain ? parse_pipeline(p) : node_of(p, SHELL_BRANCH, parse_pipeline(p));
    }
    if (first == last)
        return first;
    return node_of(p, shell_parse_is_test(first) ? SHELL_BRANCH : SHELL_LIST, first);
}

static bool sees_closer(struct shell_parser *p)
{
    static const char *const closers[] = {")",    "}",  ";;", ";&",   "then", "elif",
                                          "else", "fi", "do", "done", "esac"};

    for (size_t i = 0; i < COUNT_OF(closers); i++)
        if (*p->at == *closers[i] && sees(p, closers[i]))
            return true;
    return !*p->at;
}

static struct shell_node *parse_list(struct shell_parser *p, enum shell_node_kind kind,
                                     bool one_line)
{
    struct shell_node *list = node_of(p, kind, NULL), **tail = &list->children;

    for (; !p->failed; tail = &(*tail)->next) {
        if (one_line)
            skip_blanks(p);
        else
            shell_parse_skip_lines(p);
        if (*p->at == '\n' || sees_closer(p))
            break;
        *tail = parse_chain(p);
        if (accept(p, "&"))
            *tail = node_of(p, SHELL_SUBSHELL, *tail);
        else if (*p->at != '\n' && !sees_closer(p))
            expect(p, ";");
    }
    return list;
}

static struct shell_node *parse_block(struct shell_parser *p, enum shell_node_kind kind,
                                      const char *closer)
{
    struct shell_node *list = parse_list(p, kind, false);

    expect(p, closer);
    return list;
}

static struct shell_node *parse_if(struct shell_parser *p)
{
    struct shell_node *node = node_of(p, SHELL_LIST, NULL), *last;

    last = node->children = parse_block(p, SHELL_LIST, "then");
    last = last->next = parse_list(p, SHELL_BRANCH, false);
    while (accept(p, "elif") || accept(p, "then") || accept(p, "else"))
        last = last->next = parse_list(p, SHELL_BRANCH, false);
    expect(p, "fi");
    return node;
}

static struct shell_node *parse_while(struct shell_parser *p)
{
    struct shell_node *condition = parse_block(p, SHELL_LIST, "do");

    condition->next = parse_block(p, SHELL_BRANCH, "done");
    return node_of(p, SHELL_LIST, condition);
}

static struct shell_node *parse_for(struct shell_parser *p)
{
    struct shell_node *node = node_of(p, SHELL_FOR, NULL);
    size_t length;

    if (accept(p, "((")) {
        skip_blanks(p);
        node->name = risk_scan_copy(p->scan, p->at, risk_variable_name_length(p->at));
        node->words = shell_word_document(p, "$(())", true);
        if (!p->failed)
            node->words->parts->inner = shell_word_arithmetic(p);
    } else {
        length = risk_variable_name_length(p->at);
        node->name = risk_scan_copy(p->scan, p->at, length);
        p->at += length;
        shell_parse_skip_lines(p);
        if (!accept(p, "in"))
            node->words = shell_word_document(p, "$@", true);
        else
            for (struct shell_word **tail = &node->words; (*tail = next_word(p));)
                tail = &(*tail)->next;
    }
    accept(p, ";");
    shell_parse_skip_lines(p);
    expect(p, "do");
    node->children = parse_block(p, SHELL_LIST, "done");
    return node;
}

static struct shell_node *parse_case(struct shell_parser *p)
{
    struct shell_node *node = node_of(p, SHELL_LIST, NULL), **tail = &node->children;

    node->words = next_word(p);
    shell_parse_skip_lines(p);
    expect(p, "in");
    for (shell_parse_skip_lines(p); !p->failed && !accept(p, "esac"); shell_parse_skip_lines(p)) {
        struct shell_word *patterns = NULL, **last = &patterns;

        accept(p, "(");
        while ((*last = next_word(p)) && accept(p, "|"))
            last = &(*last)->next;
        expect(p, ")");
        *tail = parse_list(p, SHELL_BRANCH, false);
        (*tail)->words = patterns;
        tail = &(*tail)->next;
        if (!accept(p, ";;&") && !accept(p, ";;"))
            accept(p, ";&");
    }
    return node;
}

/* Between [[ and ]], operators only compare. */
static struct shell_node *parse_test(struct shell_parser *p)
{
    struct shell_node *node = node_of(p, SHELL_LIST, NULL);
    struct shell_word **tail = &node->words;

    while (!p->failed && !accept(p, "]]")) {
        if ((*tail = shell_word_parse(p)))
            tail = &(*tail)->next;
        else if (*p->at)
            p->at++;
        else
            p->failed = true;
    }
    return node;
}

static size_t function_name_length(const char *at)
{
    return strcspn(at, " \t\n;&|<>()$`'\"\\=");
}

static bool sees_function(struct shell_parser *p)
{
    const char *after = p->at + function_name_length(p->at);

    if (after == p->at)
        return false;
    after += strspn(after, " \t");
    return *after == '(' && after[1 + strspn(after + 1, " \t")] == ')';
}

static struct shell_node *parse_function(struct shell_parser *p)
{
    struct shell_node *node = node_of(p, SHELL_FUNCTION, NULL);
    size_t length;

    skip_blanks(p);
    length = function_name_length(p->at);
    node->name = risk_scan_copy(p->scan, p->at, length);
    p->at += length;
    if (accept(p, "("))
        expect(p, ")");
    shell_parse_skip_lines(p);
    node->children = parse_command(p);
    return node;
}

/* After "((", which may also open two subshells. */
static struct shell_node *parse_arithmetic(struct shell_parser *p)
{
    struct shell_parser attempt = {.scan = p->scan, .at = p->at};
    struct shell_node *node = node_of(p, SHELL_LIST, NULL);

    node->words = shell_word_arithmetic(&attempt);
    if (attempt.failed) {
        p->at--;
        return parse_block(p, SHELL_SUBSHELL, ")");
    }
    p->at = attempt.at;
    return node;
}

/* NULL if a simple command comes next. */
static struct shell_node *parse_compound(struct shell_parser *p)
{
    if (accept(p, "(("))
        return parse_arithmetic(p);
    if (accept(p, "("))
        return parse_block(p, SHELL_SUBSHELL, ")");
    if (accept(p, "{"))
        return parse_block(p, SHELL_LIST, "}");
    if (accept(p, "[["))
        return parse_test(p);
    if (accept(p, "if"))
        return parse_if(p);
    if (accept(p, "while") || accept(p, "until"))
        return parse_while(p);
    if (accept(p, "for") || accept(p, "select"))
        return parse_for(p);
    if (accept(p, "case"))
        return parse_case(p);
    if (accept(p, "function") || sees_function(p))
        return parse_function(p);
    return NULL;
}

/* Reads a node's redirections, and its words too if it is a simple command. */
static void parse_tail(struct shell_parser *p, struct shell_node *node)
{
    struct shell_redirect **redirect = &node->redirects;
    struct shell_word **word = &node->words;

    while (*redirect)
        redirect = &(*redirect)->next;
    for (;;) {
        node->source.length = (size_t)(p->at - node->source.start);
        if ((*redirect = parse_redirect(p)))
            redirect = &(*redirect)->next;
        else if (node->kind == SHELL_SIMPLE && (*word = shell_word_parse(p)))
            word = &(*word)->next;
        else
            return;
    }
}

static struct shell_node *parse_command(struct shell_parser *p)
{
    struct shell_node *node;
    const char *start;

    if (p->failed || !risk_scan_enter(p->scan)) {
        p->failed = true;
        return node_of(p, SHELL_LIST, NULL);
    }
    while (accept(p, "!") || accept(p, "coproc") || (!sees(p, "time -v") && accept(p, "time")))
        accept(p, "-p");
    start = p->at;
    node = parse_compound(p);
    if (!node)
        node = node_of(p, SHELL_SIMPLE, NULL);
    node->source.start = start;
    parse_tail(p, node);
    if (!node->source.length)
        p->failed = true;
    risk_scan_leave(p->scan);
    return node;
}

struct shell_node *shell_parse_until(struct shell_parser *parser, const char *closer)
{
    return parse_block(parser, SHELL_LIST, closer);
}

struct shell_node *shell_parse_line(struct shell_parser *parser)
{
    struct shell_node *line;

    shell_parse_skip_lines(parser);
    if (!*parser->at)
        return NULL;
    parser->scan->piece = (struct risk_span){parser->at, strcspn(parser->at, "\n")};
    line = parse_list(parser, SHELL_LIST, true);
    if (*parser->at && *parser->at != '\n')
        parser->failed = true;
    end_line(parser);
    return line;
}
