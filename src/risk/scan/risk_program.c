/* Hands a program to the walker of its language. */
#include <stdlib.h>
#include <string.h>

#include "alcove/base/text.h"
#include "risk/scan/risk_scan.h"

static void read_code(struct risk_scan *scan, enum risk_form form, const char *code,
                      const char *input)
{
    char *shown = risk_scan_copy(scan, code, strlen(code));

    /* As an editor shows it. Python also ends a line at a CR alone. */
    text_to_unix(shown, TEXT_CRLF | (form == RISK_FORM_PYTHON ? TEXT_CR : 0));
    /* With no default, a new form does not compile until it has a reader. */
    switch (form) {
    case RISK_FORM_SHELL:
        scan->walkers->shell(scan, shown, input);
        break;
    case RISK_FORM_PYTHON:
    case RISK_FORM_NODE:
        scan->walkers->code(scan, form, shown, input);
        break;
    case RISK_FORM_ARGV:
        abort(); /* it has no code */
    }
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
    else
        read_code(scan, form, code, input);
    risk_names_undo(&scan->variables, mark);
    scan->piece = piece;
    risk_scan_leave(scan);
}
