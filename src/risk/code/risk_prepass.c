/*
 * The walker reads code once from top to bottom and knows no scopes, so it may trust a name's
 * value only if plain assignments alone set it. This pass finds the names that are also set in
 * other ways: parameters, loop variables, unpacking, += and lists that grow.
 */
#include "alcove/base/text.h"
#include "risk/code/risk_code.h"

enum {
    MOST_PATTERN_TOKENS = 64
};

static const char once[] = "once", often[] = "often", grows[] = "grows", untracked[] = "loose";

bool risk_prepass_untracked(const struct risk_code *code, const char *name)
{
    return risk_names_text(&code->name_usage, name) == untracked || risk_prepass_grows(code, name);
}

bool risk_prepass_grows(const struct risk_code *code, const char *name)
{
    return risk_names_text(&code->name_usage, name) == grows;
}

bool risk_prepass_reassigned(const struct risk_code *code, const char *name)
{
    return risk_names_text(&code->name_usage, name) == often;
}

static void note(struct risk_code *code, const struct risk_token *token, const char *usage)
{
    const char *old;

    if (token->kind != TOKEN_NAME || token[-1].kind == '.')
        return;
    old = risk_names_text(&code->name_usage, token->text);
    if (old && usage == once)
        usage = old == grows ? grows : often;
    if (old != untracked && old != usage)
        risk_names_set(code->scan, &code->name_usage, token->text, usage, NULL);
}

/* Marks the names up to the end of a `for`, `lambda` or `global` pattern as untracked. */
static void untrack_ahead(struct risk_code *code, const struct risk_token *at)
{
    for (int i = 0; i < MOST_PATTERN_TOKENS; i++, at++) {
        if (at->kind == TOKEN_END || at->kind == '\n' || at->kind == ':' || at->kind == '=' ||
            risk_token_is(at, "in of"))
            return;
        note(code, at, untracked);
    }
}

/* The bracket that `close` closes, or NULL if it is far away. */
static const struct risk_token *opener(const struct risk_code *code, const struct risk_token *close)
{
    int open = 0;

    for (const struct risk_token *at = close; at > code->tokens && close - at < MOST_PATTERN_TOKENS;
         at--) {
        open += at->kind == ')' || at->kind == ']' || at->kind == '}';
        open -= at->kind == '(' || at->kind == '[' || at->kind == '{';
        if (!open)
            return at;
    }
    return NULL;
}

/* Whether the brackets hold parameters, or the targets of an assignment. */
static bool binds(const struct risk_code *code, const struct risk_token *open,
                  const struct risk_token *close)
{
    if (close[1].kind == '=')
        return open->kind != '[' || open[-1].kind == '\n' ||
               risk_token_is(open - 1, "const let var");
    if (code->python)
        return open - 1 > code->tokens && risk_token_is(open - 2, "def");
    return close[1].kind == TOKEN_ARROW || !risk_token_is(open - 1, "if while switch for");
}

static void scan_brackets(struct risk_code *code, const struct risk_token *close)
{
    const struct risk_token *open;
    int next = close[1].kind;

    if (next != '=' && next != TOKEN_ARROW && next != '{' && next != ':' && next != '-')
        return;
    open = opener(code, close);
    if (!open || (!code->python && (next == ':' || next == '-')) || !binds(code, open, close))
        return;
    for (const struct risk_token *at = open + 1; at < close; at++)
        if (at[-1].kind != '=' && (at[-1].kind != ':' || !code->python) && at[1].kind != '.' &&
            at[1].kind != '(')
            note(code, at, untracked);
}

static void scan_name(struct risk_code *code, const struct risk_token *at, bool in_brackets)
{
    bool statement = !code->python || !in_brackets;

    code->has_conditions |= text_equal(at->text, "if");
    if (risk_token_is(at, "for lambda global nonlocal"))
        untrack_ahead(code, at + 1);
    else if (at[1].kind == TOKEN_UPDATE ||
             (at[1].kind == '.' && risk_token_is(at + 2, "append extend push")))
        note(code, at, grows);
    else if (at[1].kind == TOKEN_ARROW ||
             (at[1].kind == '.' && risk_token_is(at + 2, "insert unshift")) ||
             (code->python && statement && (at[1].kind == ',' || at[-1].kind == ',') &&
              (at[1].kind == '=' || at[-1].kind == '\n')))
        note(code, at, untracked);
    else if (statement && at[1].kind == '=')
        note(code, at, once);
}

void risk_prepass_run(struct risk_code *code)
{
    size_t brackets = 0;

    for (const struct risk_token *at = code->tokens; at->kind && risk_scan_spend(code->scan, 1);
         at++) {
        if (at->kind == TOKEN_NAME) {
            scan_name(code, at, brackets > 0);
        } else if (at->kind == '(' || at->kind == '[' || at->kind == '{') {
            brackets++;
        } else if (at->kind == ')' || at->kind == ']' || at->kind == '}') {
            brackets -= brackets > 0;
            scan_brackets(code, at);
        }
    }
}
