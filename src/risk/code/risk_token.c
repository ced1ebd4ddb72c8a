/* Cuts Python and JavaScript into tokens. */
#include <ctype.h>
#include <string.h>

#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "risk/code/risk_code.h"

struct lexer {
    struct risk_code *code;
    const char *at;
    size_t brackets;
    bool after_string; /* the last token ended a string */
    bool failed;
};

struct quoting {
    char mark[4];
    bool raw, holes;
};

static void read_tokens(struct lexer *l, bool in_hole);

bool risk_token_is(const struct risk_token *token, const char *names)
{
    return token->kind == TOKEN_NAME && risk_scan_listed(names, token->text);
}

static void emit(struct lexer *l, int kind, const char *text)
{
    struct risk_code *code = l->code;

    if (code->count == code->capacity) {
        code->capacity = code->capacity ? 2 * code->capacity : 256;
        code->tokens = mem_resize(code->tokens, code->capacity, sizeof(*code->tokens));
    }
    code->tokens[code->count++] = (struct risk_token){kind, (uint32_t)(l->at - code->source), text};
    l->failed |= !risk_scan_spend(code->scan, sizeof(*code->tokens));
    l->after_string = false;
}

/* Emits the next `length` bytes as a token. */
static void take(struct lexer *l, int kind, size_t length)
{
    emit(l, kind, risk_scan_copy(l->code->scan, l->at, length));
    l->at += length;
}

static const struct risk_token *last(const struct lexer *l)
{
    return &l->code->tokens[l->code->count - 1];
}

static bool ends_value(const struct risk_token *token)
{
    if (token->kind == TOKEN_NAME)
        return !risk_token_is(token, "return typeof case in of else void yield await");
    return token->kind == TOKEN_STRING || token->kind == TOKEN_NUMBER || token->kind == ')' ||
           token->kind == ']' || token->kind == '}';
}

/* Whether a slash starts a regular expression, which it does wherever a value may start. */
static bool starts_regex(const struct lexer *l)
{
    const struct risk_token *at = last(l);

    if (at->kind == '+' || at->kind == '-')
        return at[-1].kind != at->kind;
    if (at->kind != ')')
        return !ends_value(at);
    while (at > l->code->tokens && last(l) - at < 16 && at->kind != '(')
        at--;
    return at->kind == '(' && risk_token_is(at - 1, "if while");
}

static size_t name_length(const char *at)
{
    size_t length = 0;

    while (isalnum((unsigned char)at[length]) || at[length] == '_' || at[length] == '$' ||
           (unsigned char)at[length] >= 0x80)
        length++;
    return length;
}

static void read_hole(struct lexer *l)
{
    size_t outer = l->brackets;

    emit(l, '+', "");
    emit(l, '(', "");
    l->brackets = 0;
    if (risk_scan_enter(l->code->scan)) {
        read_tokens(l, true);
        risk_scan_leave(l->code->scan);
    } else {
        l->failed = true;
    }
    l->brackets = outer;
    /* Python's format specification, which may have braces of its own. */
    for (size_t open = 1; open && *l->at && !l->failed; l->at++) {
        if (*l->at == '{')
            open++;
        else if (*l->at == '}')
            open--;
    }
    emit(l, ')', "");
    emit(l, '+', "");
}

/* Emits a string's text, up to its end or its next hole. */
static void read_stretch(struct lexer *l, const struct quoting *q)
{
    const char *at = l->at, *hole = l->code->python ? "{" : "${";
    bool one_line = !q->mark[1] && q->mark[0] != '`';

    while (*at && !(*at == '\n' && one_line) && !(*at == *q->mark && text_starts(at, q->mark))) {
        if (q->holes && l->code->python && text_starts(at, "{{"))
            at++;
        else if (q->holes && text_starts(at, hole))
            break;
        else
            at += at[0] == '\\' && at[1] && !(l->code->python && at[1] == '{');
        at++;
    }
    if (q->raw)
        take(l, TOKEN_STRING, (size_t)(at - l->at));
    else
        emit(l, TOKEN_STRING, risk_escape_decode(l->code->scan, l->at, (size_t)(at - l->at)));
    l->at = at;
}

/* `prefix` is the number of letters before the quote. */
static void read_string(struct lexer *l, size_t prefix)
{
    const char *quote = l->at + prefix;
    struct quoting q = {.mark = {*quote}, .holes = *quote == '`'};

    for (const char *letter = l->at; letter < quote; letter++) {
        q.raw |= tolower((unsigned char)*letter) == 'r';
        q.holes |= tolower((unsigned char)*letter) == 'f';
    }
    if (l->code->python && quote[1] == *quote && quote[2] == *quote)
        memset(q.mark, *quote, 3);
    if (l->code->python && l->after_string)
        emit(l, '+', "");
    if (q.holes)
        emit(l, '(', "");
    l->at = quote + strlen(q.mark);
    for (read_stretch(l, &q); !text_starts(l->at, q.mark); read_stretch(l, &q)) {
        l->failed |= !*l->at || *l->at == '\n';
        if (l->failed)
            return;
        l->at += l->code->python ? 1 : 2;
        read_hole(l);
    }
    if (q.holes)
        emit(l, ')', "");
    l->at += strlen(q.mark);
    l->after_string = true;
}

static void read_regex(struct lexer *l)
{
    bool in_class = false;

    emit(l, TOKEN_NUMBER, "");
    for (l->at++; *l->at && *l->at != '\n' && (in_class || *l->at != '/'); l->at++) {
        if (*l->at == '\\' && l->at[1])
            l->at++;
        else if (*l->at == '[' || *l->at == ']')
            in_class = *l->at == '[';
    }
    if (*l->at == '/')
        l->at += 1 + name_length(l->at + 1);
    else
        l->failed = true;
}

static void read_word(struct lexer *l)
{
    size_t length = name_length(l->at);

    if (l->code->python && length <= 2 && strspn(l->at, "rRbBuUfF") == length &&
        (l->at[length] == '"' || l->at[length] == '\'')) {
        read_string(l, length);
    } else if (isdigit((unsigned char)*l->at)) {
        emit(l, TOKEN_NUMBER, "");
        l->at += length;
    } else {
        /* The shell put something here that may be any code. */
        if (memchr(l->at, ANY_TEXT[0], length))
            risk_reason_add(l->code->scan, RISK_UNKNOWN,
                            "runs code that is put together as it runs", NULL);
        take(l, TOKEN_NAME, length);
    }
}

static void read_punctuation(struct lexer *l)
{
    const char *at = l->at;
    int kind = (unsigned char)*at;
    size_t length = 2;

    if (text_starts(at, "=>"))
        kind = TOKEN_ARROW;
    else if (text_starts(at, "?."))
        kind = '.';
    else if (text_starts(at, "...") || text_starts(at, "===") || text_starts(at, "!==")) {
        kind = TOKEN_OTHER;
        length = 3;
    } else if (at[1] == '=' && strchr("=!<>", *at))
        kind = TOKEN_OTHER;
    else if (at[1] == '=' && strchr("+-*/%|&^:?", *at))
        kind = TOKEN_UPDATE;
    else
        length = 1;
    /* In JavaScript, a line that starts with an operator goes on with the one before. */
    if (!l->code->python && last(l)->kind == '\n' && l->code->count > 1 && strchr(".+?:|&,", *at))
        l->code->count--;
    if (strchr("([{", *at))
        l->brackets++;
    else if (strchr(")]}", *at) && l->brackets)
        l->brackets--;
    emit(l, kind, "");
    l->at += length;
}

/* Skips a blank or a comment. False if neither comes next. */
static bool skip(struct lexer *l)
{
    const char *at = l->at;

    if (*at == '\n' && (l->code->python ? !l->brackets : ends_value(last(l))))
        emit(l, '\n', "");
    if (isspace((unsigned char)*at) || text_starts(at, "\\\n")) {
        l->at += *at == '\\' ? 2 : 1;
    } else if (l->code->python ? *at == '#' : text_starts(at, "//") || text_starts(at, "#!")) {
        l->at = strchrnul(at, '\n');
    } else if (!l->code->python && text_starts(at, "/*")) {
        for (at += 2; *at && !text_starts(at, "*/");)
            at++;
        l->failed |= !*at;
        l->at = *at ? at + 2 : at;
    } else {
        return false;
    }
    return true;
}

/*
 * A notebook's !command or %magic, as guest/cell.py takes it. A magic that is in no list here is
 * passed on with its %, and so counts as an unknown program.
 */
static void read_notebook_line(struct lexer *l)
{
    const char *name = l->at + strspn(l->at, "%");
    const char *magic = risk_scan_copy(l->code->scan, name, name_length(name));
    bool is_cell = name - l->at > 1;

    if (risk_scan_listed("time timeit capture", magic)) {
        l->at = name + strlen(magic);
    } else if (risk_scan_listed(
                   "matplotlib config load_ext reload_ext autoreload precision xmode pwd", magic)) {
        l->at = strchrnul(name, '\n');
    } else if (is_cell && risk_scan_listed("bash sh", magic)) {
        l->at = strchrnul(name, '\n');
        take(l, TOKEN_SHELL, strlen(l->at));
    } else {
        l->at += *l->at == '!' || risk_scan_listed("pip uv conda ls cat mkdir cp mv rm", magic);
        take(l, TOKEN_SHELL, strcspn(l->at, "\n"));
    }
}

static bool ends_hole(const struct lexer *l)
{
    const char *at = l->at;

    if (l->brackets)
        return false;
    return *at == '}' || (l->code->python && (*at == ':' || (strchr("!=", *at) && at[1] != '=')));
}

static void read_tokens(struct lexer *l, bool in_hole)
{
    bool python = l->code->python;

    while (*l->at && !l->failed && !(in_hole && ends_hole(l))) {
        char c = *l->at;

        if (skip(l))
            continue;
        if (c == '"' || c == '\'' || (c == '`' && !python))
            read_string(l, 0);
        else if (isalnum((unsigned char)c) || c == '_' || c == '$' || (unsigned char)c >= 0x80)
            read_word(l);
        else if (!python && c == '/' && starts_regex(l))
            read_regex(l);
        else if (python && (c == '!' || c == '%') &&
                 (last(l)->kind == '\n' || (last(l)->kind == '=' && !in_hole)))
            read_notebook_line(l);
        else
            read_punctuation(l);
    }
}

void risk_token_read(struct risk_code *code)
{
    struct lexer l = {.code = code, .at = code->source};

    /* A line end at the start and several ends at the end let readers look around freely. */
    emit(&l, '\n', "");
    read_tokens(&l, false);
    if (l.failed && risk_scan_spend(code->scan, 0)) {
        const char *line = memrchr(code->source, '\n', last(&l)->offset);

        line = line ? line + 1 : code->source;
        code->scan->piece = (struct risk_span){line, strcspn(line, "\n")};
        risk_reason_add(code->scan, RISK_UNKNOWN, "can't be read as",
                        code->python ? "Python" : "JavaScript");
    }
    for (int i = 0; i < 4; i++)
        emit(&l, TOKEN_END, "");
}
