/* Strings and paths in Python and JavaScript, as far as they can be worked out. */
#include <string.h>

#include "alcove/base/buf.h"
#include "alcove/base/scope.h"
#include "alcove/base/text.h"
#include "risk/code/risk_code.h"

enum {
    MOST_SYMBOL_BYTES = 128
};

static const struct {
    const char *symbols;
    const char *text;
} constants[] = {
    {"os.sep os.path.sep path.sep", "/"}, {"os.curdir", "."},     {"os.pardir", ".."},
    {"os.devnull", "/dev/null"},          {"sys.prefix", "/usr"}, {"sys.executable", "python"},
    {"process.execPath", "node"},
};

struct risk_value risk_value_string(const char *text)
{
    return (struct risk_value){text, RISK_STRING, NULL};
}

const struct risk_value *risk_value_at(const struct risk_item *items, int position)
{
    for (; items; items = items->next)
        if (!items->key && position-- == 0)
            return &items->value;
    return NULL;
}

static struct risk_value variable(struct risk_scan *scan, const char *name, const char *otherwise)
{
    const char *value = risk_names_text(&scan->variables, name);

    /* As in the shell, a default never proves an erasure. */
    if (!value)
        value = otherwise[strspn(otherwise, "/.")] ? otherwise : ANY_TEXT;
    return risk_value_string(risk_scan_spend(scan, strlen(value)) ? value : ANY_TEXT);
}

static const char *parent(struct risk_scan *scan, const char *path)
{
    return risk_scan_join(scan, path, "/..", "");
}

struct risk_value risk_value_member(struct risk_code *code, struct risk_value of, const char *name)
{
    const char *owner = of.symbol, *symbol;

    if (!owner || strnlen(owner, MOST_SYMBOL_BYTES) == MOST_SYMBOL_BYTES)
        owner = "?";
    if (!code->python && risk_scan_listed("promises default posix", name))
        return of;
    /* A temporary file stands for its own name. */
    if (text_equal(owner, RISK_STRING) && text_equal(name, "name"))
        return of;
    if (text_equal(owner, RISK_PATH) && text_equal(name, "parent"))
        return (struct risk_value){parent(code->scan, of.text), RISK_PATH, NULL};
    if (text_equal(owner, code->python ? "os.environ" : "process.env") && !text_equal(name, "get"))
        return variable(code->scan, name, ANY_TEXT);
    if (risk_scan_listed("builtins __builtins__ globalThis global", owner))
        return (struct risk_value){ANY_TEXT, name, NULL};
    if (!code->python && text_ends(name, "Sync"))
        name = risk_scan_copy(code->scan, name, strlen(name) - strlen("Sync"));
    symbol = risk_scan_join(code->scan, owner, ".", name);
    for (size_t i = 0; *owner != '?' && i < COUNT_OF(constants); i++)
        if (risk_scan_listed(constants[i].symbols, symbol))
            return risk_value_string(constants[i].text);
    return (struct risk_value){ANY_TEXT, symbol, NULL};
}

const char *risk_value_join(struct risk_scan *scan, const char *left, const char *right,
                            bool restarts)
{
    if (!*left || (restarts && *right == '/'))
        return right;
    return risk_scan_join(scan, left, "/", right);
}

struct risk_value risk_value_format(struct risk_scan *scan, const char *format, char mark,
                                    const struct risk_item *items)
{
    AUTO_BUF struct buf text = BUF_INIT(RISK_MOST_BYTES);

    for (const char *at; (at = strchr(format, mark)); items = items ? items->next : NULL) {
        bool plain = items && !items->key && (text_starts(at, "{}") || text_starts(at, "%s"));
        const char *filling = plain ? items->value.text : ANY_TEXT;

        if (!risk_scan_spend(scan, strlen(filling)))
            return RISK_VALUE_UNKNOWN;
        buf_append(&text, format, (size_t)(at - format));
        buf_puts(&text, filling);
        format = at + 1 + strcspn(at + 1, mark == '{' ? "}" : "sdfr%");
        format += *format != '\0';
    }
    buf_puts(&text, format);
    if (text.overflow)
        return RISK_VALUE_UNKNOWN;
    return risk_value_string(risk_scan_copy(scan, buf_text(&text), text.length));
}

/* " ".join(list) */
static struct risk_value join_words(struct risk_scan *scan, const char *between,
                                    const struct risk_value *list)
{
    struct risk_words words = {0};

    if (!list || !list->items || !text_equal(between, " "))
        return RISK_VALUE_UNKNOWN;
    for (const struct risk_item *item = list->items; item; item = item->next)
        risk_scan_push(scan, &words, item->value.text);
    return risk_value_string(risk_scan_line(scan, words));
}

static const char *join_all(struct risk_code *code, const struct risk_function *function,
                            const char *path, const struct risk_item *args)
{
    bool restarts = code->python || text_equal(function->names, "resolve");

    for (; args; args = args->next)
        path = risk_value_join(code->scan, path, args->value.text, restarts);
    return *path ? path : ".";
}

static const char *absolute(struct risk_scan *scan, const char *path)
{
    if (*path == '~')
        path = risk_scan_join(scan, risk_names_text(&scan->variables, "HOME"), path + 1, "");
    path = risk_path_resolve(scan, path);
    risk_path_notice(scan, path);
    return path;
}

static const char *make_text(struct risk_code *code, const struct risk_function *function,
                             const char *subject, const struct risk_item *args)
{
    switch (function->use) {
    case USE_CONSTANT:
        return *function->text == ANY_NAME[0] ? ANY_NAME : absolute(code->scan, function->text);
    case USE_ABSOLUTE:
        return absolute(code->scan, subject);
    case USE_PARENT:
        return parent(code->scan, subject);
    case USE_JOIN:
        return join_all(code, function, function->at == RISK_RECEIVER ? subject : "", args);
    case USE_LIST:
        return function->at == RISK_RECEIVER ? risk_scan_join(code->scan, subject, "/*", "") : "*";
    case USE_TEMPORARY:
        return risk_path_temporary(code->scan);
    default:
        return ANY_TEXT;
    }
}

struct risk_value risk_value_make(struct risk_code *code, const struct risk_function *function,
                                  struct risk_value subject, const struct risk_item *args)
{
    const struct risk_value *second = risk_value_at(args, 1);

    switch (function->use) {
    case USE_IMPORT:
        return risk_import_module(code, subject.text);
    case USE_SYMBOL:
        return (struct risk_value){ANY_TEXT, function->text, NULL};
    case USE_MEMBER:
        if (second && risk_scan_known(second->text))
            return risk_value_member(code, subject, second->text);
        if (subject.symbol && risk_scan_listed("os shutil subprocess __builtins__", subject.symbol))
            risk_reason_add(code->scan, RISK_UNKNOWN, "picks a function as it runs", NULL);
        return RISK_VALUE_UNKNOWN;
    case USE_SAME:
        return subject;
    case USE_VARIABLE:
        return variable(code->scan, subject.text, second ? second->text : ANY_TEXT);
    case USE_FORMAT:
        return risk_value_format(code->scan, subject.text, '{', args);
    case USE_SPLIT:
        /* A command line that is cut into words is still read as that line. */
        return !args || function->at == 0 || text_equal(args->value.text, " ")
                   ? (struct risk_value){subject.text, NULL, NULL}
                   : RISK_VALUE_UNKNOWN;
    case USE_JOIN_WORDS:
        return join_words(code->scan, subject.text, risk_value_at(args, 0));
    default:
        return (struct risk_value){make_text(code, function, subject.text, args),
                                   function->gives_path ? RISK_PATH : RISK_STRING, NULL};
    }
}
