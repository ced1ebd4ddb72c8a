/* The shell's words: quotes, escapes and substitutions. */
#include <ctype.h>
#include <string.h>

#include "alcove/base/text.h"
#include "risk/shell/shell.h"

#define WORD_ENDS " \t\n;&|<>()"

struct builder {
    struct shell_parser *parser;
    struct shell_word *word;
    struct shell_part *last;
};

static void read_parts(struct builder *b, const char *ends, bool quoted);

static struct builder begin(struct shell_parser *parser)
{
    return (struct builder){parser, SCAN_NEW(parser->scan, struct shell_word), NULL};
}

static struct shell_part *add(struct builder *b, enum shell_part_kind kind, bool quoted)
{
    struct shell_part *part = SCAN_NEW(b->parser->scan, struct shell_part);

    part->kind = kind;
    part->quoted = quoted;
    *(b->last ? &b->last->next : &b->word->parts) = part;
    b->last = part;
    return part;
}

/* Adds the next `length` bytes as they stand. */
static void take(struct builder *b, size_t length, bool quoted)
{
    add(b, SHELL_TEXT, quoted)->text = (struct risk_span){b->parser->at, length};
    b->parser->at += length;
}

static void expect(struct shell_parser *parser, char closer)
{
    if (*parser->at == closer)
        parser->at++;
    else
        parser->failed = true;
}

/* Reads past the parenthesis that closes one which is already open. */
static struct shell_word *read_balanced(struct shell_parser *parser)
{
    struct builder b = begin(parser);

    for (size_t open = 1; open && !parser->failed;) {
        read_parts(&b, "()", true);
        if (!*parser->at)
            parser->failed = true;
        else if (*parser->at++ == '(')
            open++;
        else
            open--;
    }
    return b.word;
}

struct shell_word *shell_word_arithmetic(struct shell_parser *parser)
{
    struct shell_word *word = read_balanced(parser);

    expect(parser, ')');
    return word;
}

static void read_backquotes(struct builder *b, bool quoted)
{
    struct shell_parser *parser = b->parser, inner = {.scan = parser->scan};
    const char *start = ++parser->at;
    char *end;

    while (*parser->at && *parser->at != '`')
        parser->at += parser->at[0] == '\\' && parser->at[1] ? 2 : 1;
    inner.at = end = risk_scan_alloc(parser->scan, (size_t)(parser->at - start) + 1);
    for (; start < parser->at; start++) {
        if (start[0] == '\\' && start[1] && strchr(quoted ? "$`\\\"" : "$`\\", start[1]))
            start++;
        *end++ = *start;
    }
    add(b, SHELL_OUTPUT, quoted)->body = shell_parse_until(&inner, "");
    parser->failed |= inner.failed;
    expect(parser, '`');
}

/* $'...' */
static void read_escaped(struct builder *b)
{
    struct shell_parser *parser = b->parser;
    const char *start = parser->at += 2, *text;

    while (*parser->at && *parser->at != '\'')
        parser->at += parser->at[0] == '\\' && parser->at[1] ? 2 : 1;
    text = risk_escape_decode(parser->scan, start, (size_t)(parser->at - start));
    add(b, SHELL_TEXT, true)->text = (struct risk_span){text, strlen(text)};
    expect(parser, '\'');
}

static size_t parameter_length(const char *at)
{
    return *at && strchr("0123456789@*#?$!-", *at) ? 1 : risk_variable_name_length(at);
}

static void read_variable(struct builder *b, bool quoted)
{
    struct shell_parser *parser = b->parser;
    struct shell_part *part = add(b, SHELL_VARIABLE, quoted);
    bool braced = *++parser->at == '{';

    parser->at += braced;
    part->text = (struct risk_span){parser->at, parameter_length(parser->at)};
    parser->at += part->text.length;
    if (braced) {
        struct builder inner = begin(parser);

        read_parts(&inner, "}", false);
        part->inner = inner.word;
        expect(parser, '}');
    }
}

static void read_dollar(struct builder *b, bool quoted)
{
    struct shell_parser *parser = b->parser;
    const char *at = parser->at;

    if (text_starts(at, "$((")) {
        parser->at += 3;
        add(b, SHELL_OPAQUE, quoted)->inner = shell_word_arithmetic(parser);
    } else if (at[1] == '(') {
        parser->at += 2;
        add(b, SHELL_OUTPUT, quoted)->body = shell_parse_until(parser, ")");
    } else if (at[1] == '{' || parameter_length(at + 1)) {
        read_variable(b, quoted);
    } else if (!quoted && at[1] == '\'') {
        read_escaped(b);
    } else if (!quoted && at[1] == '"') {
        parser->at++;
    } else {
        take(b, 1, quoted);
    }
}

static void read_backslash(struct builder *b, bool quoted)
{
    char next = b->parser->at[1];

    if (next == '\n') {
        b->parser->at += 2;
        return;
    }
    if (next && (!quoted || strchr("$`\"\\", next)))
        b->parser->at++;
    take(b, 1, true);
}

static void read_quotes(struct builder *b)
{
    struct shell_parser *parser = b->parser;
    char quote = *parser->at++;

    if (quote == '\'' || *parser->at == quote)
        take(b, (size_t)(strchrnul(parser->at, quote) - parser->at), true);
    else
        read_parts(b, "\"", true);
    expect(parser, quote);
}

static void read_plain(struct builder *b, const char *ends, bool quoted)
{
    const char *at = b->parser->at + 1;

    while (isalnum((unsigned char)*at) || (!strchr("\\$`'\"", *at) && !strchr(ends, *at)))
        at++;
    take(b, (size_t)(at - b->parser->at), quoted);
}

static void read_parts(struct builder *b, const char *ends, bool quoted)
{
    struct shell_parser *parser = b->parser;

    if (!risk_scan_enter(parser->scan)) {
        parser->failed = true;
        return;
    }
    while (!parser->failed && !strchr(ends, *parser->at)) {
        char c = *parser->at;

        if (!risk_scan_spend(parser->scan, 1))
            parser->failed = true;
        else if (c == '\\')
            read_backslash(b, quoted);
        else if (c == '$')
            read_dollar(b, quoted);
        else if (c == '`')
            read_backquotes(b, quoted);
        else if (!quoted && (c == '\'' || c == '"'))
            read_quotes(b);
        else
            read_plain(b, ends, quoted);
    }
    risk_scan_leave(parser->scan);
}

static void read_array(struct builder *b)
{
    struct shell_parser *parser = b->parser;
    struct shell_word **tail = &add(b, SHELL_ARRAY, true)->inner;

    if (!risk_scan_enter(parser->scan)) {
        parser->failed = true;
        return;
    }
    for (shell_parse_skip_lines(parser); (*tail = shell_word_parse(parser)); tail = &(*tail)->next)
        shell_parse_skip_lines(parser);
    expect(parser, ')');
    risk_scan_leave(parser->scan);
}

/* Reads parentheses that belong to the word. False if there are none. */
static bool read_parentheses(struct builder *b)
{
    struct shell_parser *parser = b->parser;
    const char *at = parser->at;

    if ((at[0] == '<' || at[0] == '>') && at[1] == '(') {
        parser->at += 2;
        add(b, SHELL_PROCESS, true)->body = shell_parse_until(parser, ")");
        return true;
    }
    if (*at != '(' || !b->last || !strchr("=?*+@!", at[-1]))
        return false;
    parser->at++;
    if (at[-1] == '=')
        read_array(b);
    else
        add(b, SHELL_OPAQUE, true)->inner = read_balanced(parser);
    return true;
}

static bool assigns(const char *at)
{
    size_t length = risk_variable_name_length(at);

    if (!length)
        return false;
    at += length;
    if (*at == '[') {
        at += strcspn(at, "]" WORD_ENDS);
        at += *at == ']';
    }
    return *at == '=' || text_starts(at, "+=");
}

struct shell_word *shell_word_parse(struct shell_parser *parser)
{
    const char *at = parser->at;
    struct builder b;

    if (parser->failed ||
        (strchr(WORD_ENDS, *at) && !text_starts(at, "<(") && !text_starts(at, ">(")))
        return NULL;
    b = begin(parser);
    b.word->assigns = assigns(at);
    do
        read_parts(&b, WORD_ENDS, false);
    while (!parser->failed && read_parentheses(&b));
    return b.word;
}

struct shell_word *shell_word_document(struct shell_parser *parser, const char *text, bool expands)
{
    struct shell_parser inner = {.scan = parser->scan, .at = text};
    struct builder b = begin(&inner);

    if (expands)
        read_parts(&b, "", true);
    else
        take(&b, strlen(text), true);
    parser->failed |= inner.failed;
    return b.word;
}
