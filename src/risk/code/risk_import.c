/* Imports, and the names that they bind. */
#include <string.h>

#include "alcove/base/text.h"
#include "risk/code/risk_code.h"

enum {
    MOST_STARRED = 8
};

static struct risk_value named(const char *symbol)
{
    return (struct risk_value){ANY_TEXT, symbol, NULL};
}

/* Node has several spellings for one module. */
static const char *plain_name(struct risk_scan *scan, const char *name)
{
    if (text_starts(name, "node:"))
        name += strlen("node:");
    if (risk_scan_listed("fs/promises fs-extra graceful-fs", name))
        return "fs";
    if (text_ends(name, "/promises") || text_ends(name, "/posix"))
        return risk_scan_copy(scan, name, strcspn(name, "/"));
    return name;
}

struct risk_value risk_import_module(struct risk_code *code, const char *name)
{
    const struct risk_module *module;

    if (!code->python)
        name = plain_name(code->scan, name);
    module = risk_library_module(code->python, name);
    if (!risk_scan_known(name)) {
        risk_reason_add(code->scan, RISK_UNKNOWN,
                        "imports a module that is only known when it runs", NULL);
        return RISK_VALUE_UNKNOWN;
    }
    if (!module && (code->python || !text_ends(name, ".json")))
        risk_reason_add(code->scan, RISK_UNKNOWN, "imports a module that is not known:", name);
    else if (module && module->kinds == RISK_NETWORK)
        code->network_import = (struct risk_deferred){code->scan->piece, name};
    else if (module && module->kinds)
        risk_reason_add(code->scan, module->kinds, module->why, NULL);
    return named(name);
}

static const char *read_dotted(struct risk_code *code)
{
    const char *name = "";

    for (; risk_scan_spend(code->scan, 1); code->at++) {
        if (code->at->kind == '.' || code->at->kind == TOKEN_OTHER)
            name = risk_scan_join(code->scan, name, ".", "");
        else if (code->at->kind == TOKEN_NAME && (!*name || code->at[-1].kind == '.') &&
                 !risk_token_is(code->at, "import"))
            name = risk_scan_join(code->scan, name, code->at->text, "");
        else
            break;
    }
    return name;
}

/* NULL if no `as name` comes next. */
static const char *read_alias(struct risk_code *code)
{
    if (!risk_token_is(code->at, "as") || code->at[1].kind != TOKEN_NAME)
        return NULL;
    code->at += 2;
    return code->at[-1].text;
}

/* import a.b as c, d */
static void read_python_import(struct risk_code *code, const struct risk_token *first)
{
    do {
        const char *name, *alias, *root;

        code->at++;
        name = read_dotted(code);
        alias = read_alias(code);
        root = risk_scan_copy(code->scan, name, strcspn(name, "."));
        risk_code_quote(code, first);
        risk_import_module(code, name);
        risk_code_bind(code, alias ? alias : root, named(alias ? name : root));
    } while (code->at->kind == ',' && risk_scan_spend(code->scan, 1));
}

/* from a.b import (c as d, e); also the `from` of raise and yield. */
static void read_python_from(struct risk_code *code, const struct risk_token *first)
{
    const char *module;

    code->at++;
    module = read_dotted(code);
    if (!risk_token_is(code->at, "import")) {
        code->at = first + 1;
        return;
    }
    code->at += code->at[1].kind == '(' ? 2 : 1;
    if (code->at->kind == '*') {
        code->at++;
        risk_code_quote(code, first);
        risk_import_module(code, module);
        if (code->starred.count < MOST_STARRED)
            risk_scan_push(code->scan, &code->starred, module);
    }
    while (code->at->kind == TOKEN_NAME && risk_scan_spend(code->scan, 1)) {
        const char *name = code->at++->text, *alias = read_alias(code);

        risk_code_quote(code, first);
        risk_import_module(code, risk_scan_join(code->scan, module, ".", name));
        risk_code_bind(code, alias ? alias : name, risk_value_member(code, named(module), name));
        code->at += code->at->kind == ',';
    }
}

const struct risk_token *risk_import_members_end(const struct risk_token *open)
{
    bool nested = false;

    for (const struct risk_token *at = open + 1;; at++) {
        if (at->kind == '}' && !nested)
            return at;
        if (at->kind == (nested ? '}' : '{'))
            nested = !nested;
        else if (at->kind != TOKEN_NAME && at->kind != ',' && at->kind != ':' && at->kind != '\n')
            return NULL;
    }
}

void risk_import_members(struct risk_code *code, const struct risk_token *open,
                         struct risk_value from)
{
    const struct risk_token *close = risk_import_members_end(open);

    /* One level of nesting is flattened, which is right for {promises: {rm}}. */
    for (const struct risk_token *at = open + 1; at < close; at++) {
        const char *member = at->text;

        if (at->kind != TOKEN_NAME)
            continue;
        if ((at[1].kind == ':' || risk_token_is(at + 1, "as")) && at[2].kind == TOKEN_NAME)
            at += 2;
        risk_code_bind(code, at->text, risk_value_member(code, from, member));
    }
}

/* import a, * as b, {c as d} from "module" */
static void read_node_import(struct risk_code *code, const struct risk_token *first)
{
    const struct risk_token *close;
    struct risk_value module;

    for (code->at++; code->at->kind != TOKEN_STRING; code->at++) {
        if (code->at->kind == '{' && (close = risk_import_members_end(code->at)))
            code->at = close;
        else if (code->at->kind != TOKEN_NAME && code->at->kind != ',' && code->at->kind != '*')
            return;
    }
    code->at++;
    risk_code_quote(code, first);
    module = risk_import_module(code, code->at[-1].text);
    for (const struct risk_token *at = first + 1; at < code->at; at++) {
        if (at->kind == '{' && (close = risk_import_members_end(at))) {
            risk_import_members(code, at, module);
            at = close;
        } else if (at->kind == TOKEN_NAME && !risk_token_is(at, "as from")) {
            risk_code_bind(code, at->text, module);
        }
    }
}

bool risk_import_statement(struct risk_code *code)
{
    const struct risk_token *first = code->at;

    if (code->python && text_equal(first->text, "from"))
        read_python_from(code, first);
    else if (!text_equal(first->text, "import") || first[1].kind == '(' || first[1].kind == '.')
        return false;
    else if (code->python)
        read_python_import(code, first);
    else
        read_node_import(code, first);
    return true;
}
