/* Hands a program to the walker of its language. */
#include <string.h>

#include "alcove/base/text.h"
#include "risk/scan/risk_scan.h"

/* The code as an editor shows it: no byte order mark, and LF for CRLF. */
static const char *clean(struct risk_scan *scan, const char *code)
{
    char *copy, *end;

    if (text_starts(code, "\xef\xbb\xbf"))
        code += 3;
    copy = end = risk_scan_alloc(scan, strlen(code) + 1);
    for (; *code; code++)
        if (code[0] != '\r' || code[1] != '\n')
            *end++ = *code;
    return copy;
}

void risk_program(struct risk_scan *scan, enum risk_form form, const char *code,
                  struct risk_words args, const char *input)
{
    const struct risk_change *mark = scan->variables.changes;
    struct risk_span piece = scan->piece;

    if (!risk_scan_enter(scan))
        return;
    risk_variable_set_arguments(scan, args);
    if (*code && strchr(PLACEHOLDERS, *code) && !code[1 + strspn(code + 1, "\n")])
        risk_reason_add(scan, RISK_UNKNOWN, "runs code that can't be read beforehand", NULL);
    else if (form == RISK_FORM_SHELL)
        scan->walkers->shell(scan, clean(scan, code), input);
    else
        scan->walkers->code(scan, form, clean(scan, code), input);
    risk_names_undo(&scan->variables, mark);
    scan->piece = piece;
    risk_scan_leave(scan);
}
