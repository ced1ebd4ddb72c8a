/* Walks the tokens of Python or JavaScript, working out what each call is given. */
#include "risk/code/risk_code.h"

#include <ctype.h>
#include <string.h>

#include "alcove/base/text.h"

enum {
    MOST_ITEMS = 128,        /* of a list; one unknown item stands for the rest */
    MOST_KEPT_BYTES = 65536, /* of a variable's text */
};

static struct risk_value read_item(struct risk_code *code);

void risk_code_quote(struct risk_code *code, const struct risk_token *first)
{
    const struct risk_token *last = code->at - 1;
    /* One more for a bracket, or for a string's closing quote. */
    size_t end = last->offset + strlen(last->text) + (last->kind != TOKEN_NAME);

    end = end < code->at->offset ? end : code->at->offset;
    code->scan->piece = (struct risk_span){code->source + first->offset, end - first->offset};
}

/* Two lists as one. Something that is no list adds one unknown item. */
static struct risk_item *concatenate(struct risk_code *code, const struct risk_item *left,
                                     const struct risk_item *right)
{
    const struct risk_item unknown = {.value = RISK_VALUE_UNKNOWN};
    const struct risk_item *lists[] = {left, right ? right : &unknown};
    struct risk_item *items = NULL, **tail = &items;
    size_t count = 0;

    for (size_t i = 0; i < 2; i++) {
        for (const struct risk_item *item = lists[i]; item && count++ < MOST_ITEMS;
             item = item->next) {
            *tail = SCAN_NEW(code->scan, struct risk_item);
            (*tail)->value = count < MOST_ITEMS ? item->value : unknown.value;
            tail = &(*tail)->next;
        }
    }
    return items;
}

static void keep(struct risk_code *code, const char *name, struct risk_value value)
{
    struct risk_value *kept = SCAN_NEW(code->scan, struct risk_value);

    *kept = value;
    risk_names_set(code->scan, &code->names, name, NULL, kept);
}

void risk_code_bind(struct risk_code *code, const char *name, struct risk_value value)
{
    size_t length = strnlen(value.text, MOST_KEPT_BYTES);
    /* "" or "/" as a first value is often a stand-in, and must not look like an erasure. */
    bool stand_in = !value.text[strspn(value.text, "/.")] && risk_prepass_reassigned(code, name);

    if (value.items && risk_prepass_grows(code, name))
        value.items = concatenate(code, value.items, NULL);
    else if (stand_in || length == MOST_KEPT_BYTES || risk_prepass_untracked(code, name))
        value = (struct risk_value){ANY_TEXT, value.symbol, NULL};
    risk_scan_spend(code->scan, length);
    keep(code, name, value);
}

static struct risk_value look_up(struct risk_code *code, const char *name)
{
    const struct risk_value *bound = risk_names_data(&code->names, name);

    if (bound)
        return risk_scan_spend(code->scan, strlen(bound->text)) ? *bound : RISK_VALUE_UNKNOWN;
    if (risk_prepass_untracked(code, name))
        return RISK_VALUE_UNKNOWN;
    for (size_t i = 0; i < code->starred.count; i++) {
        const char *symbol = risk_scan_join(code->scan, code->starred.items[i], ".", name);
        const struct risk_function *function = risk_library_function(true, symbol);

        if (function && *function->owner != '*')
            return (struct risk_value){ANY_TEXT, symbol, NULL};
    }
    return (struct risk_value){ANY_TEXT, name, NULL};
}

/* A notebook fills in {name} and $name. A $name that the code does not set is the shell's. */
static const char *fill_variables(struct risk_code *code, const char *line)
{
    static const char letters[] =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_.";
    AUTO_BUF struct buf text = BUF_INIT(RISK_MOST_BYTES);

    for (const char *at = line; *at && risk_scan_spend(code->scan, 1);) {
        bool is_braced = *at == '{' && (at == line || at[-1] != '$');
        size_t length = is_braced || *at == '$' ? strspn(at + 1, letters) : 0;
        char *name = length ? risk_scan_copy(code->scan, at + 1, length) : NULL;

        if (name && !is_braced)
            name[length = strcspn(name, ".")] = '\0';
        if (name && (is_braced ? at[1 + length] == '}' && !isdigit((unsigned char)*name)
                               : risk_names_text(&code->name_usage, name) != NULL)) {
            buf_puts(&text, look_up(code, name).text);
            at += 1 + length + is_braced;
        } else {
            buf_append(&text, at++, 1);
        }
    }
    return text.overflow ? ANY_TEXT : risk_scan_copy(code->scan, buf_text(&text), text.length);
}

static bool is_closer(int kind)
{
    return kind == ')' || kind == ']' || kind == '}' || kind == TOKEN_END;
}

static bool is_separator(int kind)
{
    return kind == ',' || kind == ';' || kind == '\n';
}

/* Reads the `name=` or `name:` before an item. NULL if there is none. */
static const char *read_key(struct risk_code *code, int opener)
{
    const struct risk_token *at = code->at;

    if (at->kind != TOKEN_NAME && at->kind != TOKEN_STRING)
        return NULL;
    if (opener == '{' ? at[1].kind == ':' : code->python && at[1].kind == '=') {
        code->at += 2;
        return at->text;
    }
    if (opener == '{' && !code->python && (at[1].kind == ',' || at[1].kind == '}'))
        return at->text;
    return NULL;
}

/* Reads from an opening bracket to past its closing one. */
static struct risk_item *read_items(struct risk_code *code)
{
    struct risk_item *items = NULL, **tail = &items;
    int opener = code->at++->kind;

    for (size_t count = 0; !is_closer(code->at->kind) && risk_scan_spend(code->scan, 1);) {
        struct risk_item item = {0};

        if (is_separator(code->at->kind)) {
            code->at++;
            continue;
        }
        item.key = read_key(code, opener);
        item.value = read_item(code);
        if (++count > MOST_ITEMS)
            continue;
        *tail = SCAN_NEW(code->scan, struct risk_item);
        **tail = count < MOST_ITEMS ? item : (struct risk_item){.value = RISK_VALUE_UNKNOWN};
        tail = &(*tail)->next;
    }
    code->at += code->at->kind != TOKEN_END;
    return items;
}

static struct risk_value read_primary(struct risk_code *code)
{
    const struct risk_token *token = code->at;
    struct risk_value value = RISK_VALUE_UNKNOWN;

    if (token->kind == '(' || token->kind == '[' || token->kind == '{') {
        value.items = read_items(code);
        if (token->kind == '(' && value.items && !value.items->next && code->at[-2].kind != ',')
            return value.items->value;
        return value;
    }
    if (is_closer(token->kind) || is_separator(token->kind))
        return value;
    code->at++;
    if (token->kind == TOKEN_NAME)
        return look_up(code, token->text);
    if (token->kind == TOKEN_NUMBER)
        value.text = ANY_NAME;
    if (token->kind == TOKEN_SHELL)
        risk_program(code->scan, RISK_FORM_SHELL, fill_variables(code, token->text),
                     (struct risk_words){0}, NULL);
    if (token->kind != TOKEN_STRING)
        return value;
    risk_path_notice(code->scan, token->text);
    /* XML namespaces only look like places. */
    code->names_remote |= risk_path_is_remote(token->text) && !strstr(token->text, "://schemas.") &&
                          !strstr(token->text, ".w3.org/");
    return risk_value_string(token->text);
}

static struct risk_value read_call(struct risk_code *code, const struct risk_token *first,
                                   struct risk_value function, struct risk_value receiver)
{
    const struct risk_item *args = read_items(code);

    /* name(...) { defines a method. */
    if (!code->python && code->at->kind == '{')
        return RISK_VALUE_UNKNOWN;
    risk_code_quote(code, first);
    for (const struct risk_item *arg = args; arg; arg = arg->next)
        if (arg->value.symbol && !text_ends(function.symbol ? function.symbol : "", "promisify"))
            risk_call_later(code, arg->value.symbol);
    return function.symbol ? risk_call(code, function.symbol, receiver, args) : RISK_VALUE_UNKNOWN;
}

/* A primary with its members, subscripts and calls. */
static struct risk_value read_chain(struct risk_code *code)
{
    const struct risk_token *first = code->at;
    struct risk_value value = read_primary(code), receiver = RISK_VALUE_UNKNOWN;

    while (risk_scan_spend(code->scan, 1)) {
        if (code->at->kind == '.' && code->at[1].kind == TOKEN_NAME) {
            receiver = value;
            value = risk_value_member(code, value, code->at[1].text);
            code->at += 2;
        } else if (code->at->kind == '[') {
            const struct risk_item *index = read_items(code);

            receiver = value;
            value = RISK_VALUE_UNKNOWN;
            if (index && text_equal(index->value.symbol, RISK_STRING) &&
                (!code->python || text_equal(receiver.symbol, "os.environ")))
                value = risk_value_member(code, receiver, index->value.text);
        } else if (code->at->kind == '(') {
            value = read_call(code, first, value, receiver);
        } else {
            break;
        }
    }
    return value;
}

/* Python's path / name and format % values. */
static struct risk_value read_term(struct risk_code *code)
{
    struct risk_value left = read_chain(code);

    while (code->python && (code->at->kind == '/' || code->at->kind == '%') &&
           risk_scan_spend(code->scan, 1)) {
        int sign = code->at++->kind;
        struct risk_item right = {.value = read_chain(code)};

        if (sign == '%' && text_equal(left.symbol, RISK_STRING))
            left = risk_value_format(code->scan, left.text, '%',
                                     right.value.items ? right.value.items : &right);
        else if (sign == '/' && (left.symbol || text_equal(right.value.symbol, RISK_STRING)))
            left = (struct risk_value){
                risk_value_join(code->scan, left.text, right.value.text, true), RISK_PATH, NULL};
        else
            left = RISK_VALUE_UNKNOWN;
    }
    return left;
}

static struct risk_value read_sum(struct risk_code *code)
{
    struct risk_value term = read_term(code), list = {ANY_TEXT, NULL, term.items};
    AUTO_BUF struct buf text = BUF_INIT(RISK_MOST_BYTES);

    if (code->at->kind != '+')
        return term;
    buf_puts(&text, term.text);
    while (code->at->kind == '+' && risk_scan_spend(code->scan, 1)) {
        code->at++;
        term = read_term(code);
        buf_puts(&text, term.text);
        if (list.items)
            list.items = concatenate(code, list.items, term.items);
    }
    if (list.items || text.overflow)
        return list;
    return risk_value_string(risk_scan_copy(code->scan, buf_text(&text), text.length));
}

/* for name in listing: with no `if` anywhere, the body acts on all that is listed. */
static void read_loop(struct risk_code *code)
{
    const char *name = code->at[1].text;
    struct risk_value listing;

    code->at += 3;
    listing = read_chain(code);
    keep(code, name,
         text_ends(listing.text, "*") && !code->has_conditions ? listing : RISK_VALUE_UNKNOWN);
}

/* Reads an assignment or the name of a definition. False if neither starts here. */
static bool read_binding(struct risk_code *code, struct risk_value *value)
{
    const struct risk_token *at = code->at, *close;

    if (at->kind == '{' && (close = risk_import_members_end(at)) && close[1].kind == '=') {
        code->at = close + 2;
        risk_import_members(code, at, read_item(code));
    } else if (at->kind != TOKEN_NAME) {
        return false;
    } else if (at[1].kind == '=' || (code->python && at[-1].kind == '\n' && at[1].kind == ':' &&
                                     at[3].kind == '=' && !risk_token_is(at, "else try finally"))) {
        code->at += at[1].kind == '=' ? 2 : 4;
        *value = read_item(code);
        risk_code_bind(code, at->text, *value);
    } else if (at[1].kind == TOKEN_NAME && text_equal(at->text, "for") &&
               risk_token_is(at + 2, "in")) {
        read_loop(code);
    } else if (at[1].kind == TOKEN_NAME && risk_token_is(at, "as def class function")) {
        /* An indented def is a method or is local, and hides no global of the same name. */
        bool hides =
            !text_equal(at->text, "def") || !at->offset || code->source[at->offset - 1] == '\n';

        if (hides)
            risk_code_bind(code, at[1].text, at->text[0] == 'a' ? *value : RISK_VALUE_UNKNOWN);
        code->at += 2;
    } else {
        return risk_import_statement(code);
    }
    return true;
}

/* Reads up to a separator or a closing bracket. The value is known if that is a single sum. */
static struct risk_value read_item(struct risk_code *code)
{
    struct risk_value value = RISK_VALUE_UNKNOWN;
    size_t parts = 0;

    if (!risk_scan_enter(code->scan)) {
        code->at += !is_closer(code->at->kind);
        return value;
    }
    while (!is_closer(code->at->kind) && !is_separator(code->at->kind) &&
           risk_scan_spend(code->scan, 1)) {
        if (risk_token_is(code->at, "await new const let var")) {
            code->at++;
            continue;
        }
        if (!read_binding(code, &value))
            value = read_sum(code);
        parts++;
    }
    risk_scan_leave(code->scan);
    return parts == 1 ? value : RISK_VALUE_UNKNOWN;
}

static void report_deferred(struct risk_code *code, const struct risk_deferred *deferred,
                            unsigned kinds, const char *why)
{
    if (!deferred->piece.start)
        return;
    code->scan->piece = deferred->piece;
    risk_reason_add(code->scan, kinds, why, deferred->subject);
}

void risk_code_walk(struct risk_scan *scan, enum risk_form form, const char *source,
                    const char *input)
{
    struct risk_code code = {
        .scan = scan, .python = form == RISK_FORM_PYTHON, .source = source, .input = input};
    struct risk_span *outer = scan->computed_write;

    /* Most computed paths are plain data work, so the verdict waits until all literals are known.
     */
    scan->computed_write = &code.computed_write.piece;
    risk_token_read(&code);
    risk_prepass_run(&code);
    for (code.at = code.tokens; code.at->kind != TOKEN_END && risk_scan_spend(scan, 1);) {
        if (is_closer(code.at->kind) || is_separator(code.at->kind))
            code.at++;
        else
            read_item(&code);
    }
    scan->computed_write = outer;
    if (scan->names_outside)
        report_deferred(&code, &code.computed_write, RISK_UNKNOWN,
                        "writes to a computed path, and the run names one beyond /workspace");
    if (code.names_remote)
        report_deferred(&code, &code.computed_read, RISK_UNKNOWN,
                        "reads from a computed place, and the code names a URL");
    if (!code.stays_local && !(scan->report->kinds & RISK_NETWORK))
        report_deferred(&code, &code.network_import, RISK_NETWORK, "imports the network module");
    risk_names_release(&code.names);
    risk_names_release(&code.name_usage);
    free(code.tokens);
}
