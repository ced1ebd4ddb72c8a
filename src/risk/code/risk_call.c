/* What a call does, given its row in risk_library.c and its arguments. */
#include <string.h>

#include "alcove/base/text.h"
#include "risk/code/risk_code.h"
#include "risk/commands/risk_command.h"

/* The names by which the argument that matters may be passed instead of by position. */
static const char subject_keys[] =
    "path file filename fileName fname fp name url dst path_or_buf filepath_or_buffer io buf "
    "excel_writer database args cmd command base_name extract_dir";

struct call {
    struct risk_code *code;
    const struct risk_function *function;
    const struct risk_item *args;
    struct risk_value subject;
};

static const struct risk_value *keyed(const struct risk_item *items, const char *keys)
{
    for (; items; items = items->next)
        if (items->key && risk_scan_listed(keys, items->key))
            return &items->value;
    return NULL;
}

/* A keyword argument, or a property of an options object. */
static const struct risk_value *option(const struct call *call, const char *keys)
{
    const struct risk_value *value = keyed(call->args, keys);

    for (const struct risk_item *arg = call->args; arg && !value; arg = arg->next)
        if (!call->code->python && arg->value.items && risk_scan_spend(call->code->scan, 64))
            value = keyed(arg->value.items, keys);
    return value;
}

static bool is_true(const struct risk_value *value)
{
    return value && value->symbol && risk_scan_listed("true True", value->symbol);
}

static void write_to(struct risk_code *code, const char *path)
{
    if (risk_path_is_remote(path))
        risk_reason_add(code->scan, RISK_NETWORK, "sends data to", path);
    else
        risk_path_write(code->scan, path);
}

static void read_from(struct risk_code *code, const char *place)
{
    if (risk_path_is_remote(place))
        risk_reason_add(code->scan, RISK_NETWORK, "connects to", place);
    else if (*place == ANY_TEXT[0] && !code->computed_read.piece.start)
        code->computed_read.piece = code->scan->piece;
}

static void open_file(const struct call *call)
{
    const struct risk_value *mode = option(call, "mode flags");

    if (!mode)
        mode = risk_value_at(call->args, call->function->at + 1);
    if (mode && strpbrk(mode->text, "wax+" ANY_TEXT) && !text_starts(mode->text, "r:") &&
        !text_equal(mode->symbol, "os.O_RDONLY"))
        write_to(call->code, call->subject.text);
}

static void fetch(const struct call *call)
{
    const struct risk_value *host = keyed(call->subject.items, "host hostname");

    if (!host)
        host = call->subject.items ? &call->subject.items->value : &call->subject;
    if (risk_path_is_loopback(host->text))
        call->code->stays_local = true;
    else
        risk_reason_add(call->code->scan, RISK_NETWORK, "uses the network", NULL);
}

static void push_items(struct risk_scan *scan, struct risk_words *words,
                       const struct risk_item *items)
{
    for (; items; items = items->next)
        if (!items->key)
            risk_scan_push(scan, words, items->value.text);
}

static struct risk_words command_words(const struct call *call)
{
    struct risk_scan *scan = call->code->scan;
    const struct risk_value *list = risk_value_at(call->args, call->function->at + 1);
    struct risk_words words = {0};

    if (call->subject.items) {
        push_items(scan, &words, call->subject.items);
        return words;
    }
    risk_scan_push(scan, &words, call->subject.text);
    if (call->function->use != USE_SPAWN || !list)
        return words;
    /* Python's exec and spawn repeat the program's name as the first argument. */
    if (list->items)
        push_items(scan, &words, call->code->python ? list->items->next : list->items);
    else if (!call->code->python)
        risk_scan_push(scan, &words, ANY_TEXT);
    else
        for (int i = call->function->at + 2; (list = risk_value_at(call->args, i)); i++)
            risk_scan_push(scan, &words, list->text);
    return words;
}

static void run_command(const struct call *call)
{
    struct risk_scan *scan = call->code->scan;
    const struct risk_change *mark = scan->variables.changes;
    const struct risk_value *cwd = option(call, "cwd"), *env = option(call, "env");
    const struct risk_value *input = option(call, "input stdin");
    const char *text = input ? input->text : call->code->input;
    struct risk_words words = command_words(call);

    if (cwd)
        risk_path_enter(scan, cwd->text);
    for (const struct risk_item *item = env ? env->items : NULL; item; item = item->next)
        if (item->key)
            risk_variable_set(scan, item->key, item->value.text);
    if (is_true(option(call, "shell")) ||
        (call->function->use == USE_SHELL && !call->subject.items))
        risk_program(scan, RISK_FORM_SHELL, risk_scan_line(scan, words), (struct risk_words){0},
                     text);
    else
        risk_command_run(scan, words, text ? text : ANY_TEXT);
    risk_names_undo(&scan->variables, mark);
}

/* False if the function only makes a value. */
static bool act(const struct call *call)
{
    struct risk_code *code = call->code;
    const struct risk_value *second = risk_value_at(call->args, call->function->at + 1);
    const char *subject = call->subject.text;

    switch (call->function->use) {
    case USE_NOTHING:
        break;
    case USE_FLAG:
        risk_reason_add(code->scan, call->function->kinds, call->function->text, NULL);
        break;
    case USE_FETCH:
        fetch(call);
        break;
    case USE_SERVE:
        code->stays_local = true;
        break;
    case USE_READ:
        read_from(code, subject);
        break;
    case USE_MOVE:
        write_to(code, second ? second->text : ANY_TEXT);
        write_to(code, subject);
        break;
    case USE_WRITE:
        write_to(code, subject);
        break;
    case USE_MAYBE_WRITE:
        if (risk_path_is_system(subject) && !strpbrk(subject, " \n"))
            write_to(code, subject);
        break;
    case USE_OPEN:
        open_file(call);
        break;
    case USE_DELETE:
    case USE_DELETE_TREE:
        risk_path_delete(code->scan, subject,
                         call->function->use == USE_DELETE_TREE ||
                             is_true(option(call, "recursive")));
        break;
    case USE_SHELL:
    case USE_SPAWN:
        run_command(call);
        break;
    case USE_EVAL:
        risk_program(code->scan, code->python ? RISK_FORM_PYTHON : RISK_FORM_NODE, subject,
                     (struct risk_words){0}, code->input);
        break;
    case USE_CHDIR:
        risk_path_enter(code->scan, subject);
        risk_path_notice(code->scan, subject);
        break;
    default:
        return false;
    }
    return true;
}

static const struct risk_function *find_function(const struct risk_code *code, const char *symbol)
{
    static const struct risk_function connects = {"", "", .use = USE_FETCH};
    const struct risk_function *function = risk_library_function(code->python, symbol);

    if ((!function || *function->owner == '*') && risk_library_is_network(code->python, symbol))
        return &connects;
    return function;
}

struct risk_value risk_call(struct risk_code *code, const char *symbol, struct risk_value receiver,
                            const struct risk_item *args)
{
    struct call call = {code, find_function(code, symbol), args, receiver};
    const struct risk_value *subject;

    if (!call.function)
        return RISK_VALUE_UNKNOWN;
    if (call.function->at != RISK_RECEIVER) {
        subject = risk_value_at(args, call.function->at);
        if (!subject || (subject->items && call.function->use == USE_WRITE))
            subject = option(&call, subject_keys);
        /* Without a path, to_csv() and its kind give their result back. */
        if (!subject && (call.function->use == USE_WRITE || call.function->use == USE_READ))
            return RISK_VALUE_UNKNOWN;
        call.subject = subject ? *subject : RISK_VALUE_UNKNOWN;
    }
    return act(&call) ? RISK_VALUE_UNKNOWN
                      : risk_value_make(code, call.function, call.subject, args);
}

void risk_call_later(struct risk_code *code, const char *symbol)
{
    const struct risk_function *function;

    if (!strchr(symbol, '.') && !risk_scan_listed("eval exec", symbol))
        return;
    function = risk_library_function(code->python, symbol);
    if (function && *function->owner != '*' && function->use >= USE_DELETE &&
        function->use <= USE_EVAL)
        risk_call(code, symbol, RISK_VALUE_UNKNOWN, NULL);
}
