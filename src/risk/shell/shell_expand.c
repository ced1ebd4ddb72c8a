/* Turns the shell's words into values. A glob stays as it is written. */
#include <ctype.h>
#include <string.h>

#include "alcove/base/buf.h"
#include "alcove/base/text.h"
#include "risk/shell/shell.h"

enum {
    MOST_BRACE_BYTES = 1024
};

struct expansion {
    struct risk_scan *scan;
    struct risk_words *fields; /* NULL if nothing is split */
    struct buf field;
    bool started; /* an empty field counts once it has had quotes */
    bool braces;
};

static void expand_word(struct expansion *e, const struct shell_word *word);

/* Expands the last {a,b}, and then the rest in each result. */
static void push_alternatives(struct risk_scan *scan, struct risk_words *fields, const char *field)
{
    const char *open = strrchr(field, '{'), *close = open ? strchr(open, '}') : NULL, *before;

    if (!close || !memchr(open, ',', (size_t)(close - open)) || !risk_scan_enter(scan)) {
        risk_scan_push(scan, fields, field);
        return;
    }
    before = risk_scan_copy(scan, field, (size_t)(open - field));
    while (open < close && risk_scan_spend(scan, 0)) {
        size_t length = strcspn(++open, ",}");
        const char *choice = risk_scan_copy(scan, open, length);

        push_alternatives(scan, fields, risk_scan_join(scan, before, choice, close + 1));
        open += length;
    }
    risk_scan_leave(scan);
}

static const char *current_field(struct expansion *e)
{
    if (e->field.overflow)
        return ANY_TEXT;
    return risk_scan_copy(e->scan, buf_text(&e->field), e->field.length);
}

static void end_field(struct expansion *e)
{
    if (e->braces && e->field.length < MOST_BRACE_BYTES)
        push_alternatives(e->scan, e->fields, current_field(e));
    else if (e->started || e->field.length)
        risk_scan_push(e->scan, e->fields, current_field(e));
    buf_consume(&e->field, e->field.length);
    e->started = e->braces = false;
}

static void append(struct expansion *e, const char *text, size_t length, bool splits)
{
    if (!risk_scan_spend(e->scan, length + 1))
        return;
    if (!splits || !e->fields) {
        buf_append(&e->field, text, length);
        e->started = true;
        return;
    }
    for (size_t i = 0; i < length && risk_scan_spend(e->scan, 0); i++) {
        if (strchr(" \t\n", text[i]))
            end_field(e);
        else
            buf_append(&e->field, text + i, 1);
    }
}

/* NULL if nothing is known, not even whether it is set. */
static const char *look_up(struct risk_scan *scan, const char *name)
{
    const struct risk_words *args = risk_names_data(&scan->variables, "@");
    size_t index = (size_t)(name[0] - '1');

    if (text_equal(name, "PWD"))
        name = ".";
    if (!isdigit((unsigned char)name[0]))
        return risk_names_text(&scan->variables, name[0] == '*' ? "@" : name);
    if (text_equal(risk_names_text(&scan->variables, "@"), ANY_TEXT))
        return ANY_TEXT;
    return index < args->count ? args->items[index] : NULL;
}

/* Applies what follows the name in ${name...}. */
static const char *modify(struct risk_scan *scan, const char *name, const char *value,
                          const char *how)
{
    const char *sign = how + (how[0] == ':');

    if (!*how || *sign == '?' || text_equal(how, "[@]") || text_equal(how, "[*]"))
        return value && (*value || *sign != '?') ? value : ANY_TEXT;
    if (*sign == '-' || *sign == '=') {
        /* The template may set a variable unseen, so a default never proves an erasure. */
        if (!value && !sign[1 + strspn(sign + 1, "/*.")])
            return ANY_TEXT;
        value = value && *value ? value : sign + 1;
        if (*sign == '=' && risk_variable_name_length(name))
            risk_variable_set(scan, name, value);
        return value;
    }
    if (text_equal(how, "##*/") || text_equal(name, "#"))
        return ANY_NAME;
    /* An edit of the end, or within, is taken to stay in the same folder. */
    return value && strchr("%/^,", how[0]) ? risk_path_sibling(scan, value) : ANY_TEXT;
}

static const char *look_up_guarded(struct risk_scan *scan, const char *name)
{
    const char *value = look_up(scan, name);

    if (!scan->uncertain || !value || strnlen(value, 8) == 8 ||
        value[strspn(value, "/*" EVERY_FILE)])
        return value;
    if (!risk_variable_name_length(name))
        name = "@";
    else if (text_equal(name, "PWD"))
        name = ".";
    risk_names_set(scan, &scan->variables, name, ANY_TEXT, risk_names_data(&scan->variables, name));
    return ANY_TEXT;
}

static void expand_variable(struct expansion *e, const struct shell_part *part)
{
    const char *name = risk_scan_copy(e->scan, part->text.start, part->text.length);
    const char *how = part->inner ? shell_expand_text(e->scan, part->inner) : "";
    const char *value = modify(e->scan, name, look_up_guarded(e->scan, name), how);
    const struct risk_words *args = risk_names_data(&e->scan->variables, "@");

    if (!e->fields || name[0] != '@' || *how || text_equal(value, ANY_TEXT)) {
        append(e, value, strlen(value), !part->quoted || text_equal(how, "[@]"));
        return;
    }
    for (size_t i = 0; i < args->count && risk_scan_spend(e->scan, 0); i++) {
        if (i)
            end_field(e);
        append(e, args->items[i], strlen(args->items[i]), !part->quoted);
    }
}

static void expand_literal(struct expansion *e, const struct shell_part *part, bool first)
{
    const char *text = part->text.start, *end = text + part->text.length;
    const char *equals = memchr(text, '=', part->text.length);
    const char *tilde = equals ? equals + 1 : text;

    if (!part->quoted && first && tilde < end && *tilde == '~') {
        const char *home =
            tilde + 1 == end || tilde[1] == '/' ? look_up(e->scan, "HOME") : "/home/";

        append(e, text, (size_t)(tilde - text), false);
        home = home ? home : ANY_TEXT;
        append(e, home, strlen(home), false);
        text = tilde + 1;
    }
    e->braces |= !part->quoted && memchr(text, '{', (size_t)(end - text));
    append(e, text, (size_t)(end - text), false);
}

static void expand_output(struct expansion *e, const struct shell_part *part)
{
    const char *output = shell_walk_subshell(e->scan, part->body, ANY_TEXT);
    size_t length = strlen(output);

    if (part->kind == SHELL_PROCESS) {
        risk_path_store(e->scan, "/dev/fd/63", output);
        append(e, "/dev/fd/63", strlen("/dev/fd/63"), false);
        return;
    }
    risk_scan_spend(e->scan, length);
    while (length && output[length - 1] == '\n')
        length--;
    /* Nobody substitutes a command for the sake of no output, so the forecast must be wrong. */
    append(e, length ? output : ANY_TEXT, length ? length : 1, !part->quoted);
}

static void expand_part(struct expansion *e, const struct shell_part *part, bool first)
{
    switch (part->kind) {
    case SHELL_TEXT:
        expand_literal(e, part, first);
        break;
    case SHELL_VARIABLE:
        expand_variable(e, part);
        break;
    case SHELL_OUTPUT:
    case SHELL_PROCESS:
        expand_output(e, part);
        break;
    case SHELL_ARRAY:
        /* Kept as one text, which ${name[@]} splits again. */
        for (const struct shell_word *word = part->inner; word; word = word->next) {
            append(e, " ", 1, false);
            expand_word(e, word);
        }
        break;
    case SHELL_OPAQUE:
        shell_expand_text(e->scan, part->inner);
        append(e, ANY_NAME, 1, false);
        break;
    }
}

static void expand_word(struct expansion *e, const struct shell_word *word)
{
    if (!risk_scan_enter(e->scan)) {
        buf_puts(&e->field, ANY_TEXT);
        return;
    }
    for (const struct shell_part *part = word->parts; part && risk_scan_spend(e->scan, 1);
         part = part->next)
        expand_part(e, part, part == word->parts);
    risk_scan_leave(e->scan);
}

void shell_expand_fields(struct risk_scan *scan, const struct shell_word *word,
                         struct risk_words *fields)
{
    struct expansion e = {.scan = scan, .fields = fields, .field = BUF_INIT(RISK_MOST_BYTES)};

    expand_word(&e, word);
    end_field(&e);
    buf_release(&e.field);
}

const char *shell_expand_text(struct risk_scan *scan, const struct shell_word *word)
{
    struct expansion e = {.scan = scan, .field = BUF_INIT(RISK_MOST_BYTES)};
    const char *text;

    expand_word(&e, word);
    text = current_field(&e);
    buf_release(&e.field);
    return text;
}
