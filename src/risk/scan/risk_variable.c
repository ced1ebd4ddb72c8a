/* Setting the shell's variables and arguments. */
#include <ctype.h>
#include <string.h>

#include "alcove/base/scope.h"
#include "alcove/base/text.h"
#include "risk/scan/risk_scan.h"

static const struct {
    const char *names;
    const char *containing;
    const char *why;
} loaders[] = {
    {"LD_PRELOAD LD_AUDIT LD_LIBRARY_PATH", "", "makes programs load other libraries"},
    {"BASH_ENV ZDOTDIR", "", "makes the shell run another file first"},
    {"PS4 PROMPT_COMMAND", "$(", "makes the shell run other commands"},
    {"PYTHONPATH PYTHONHOME PYTHONUSERBASE", "", "makes Python load other code"},
    {"NODE_OPTIONS", "-r ", "makes Node load other code"},
    {"NODE_OPTIONS", "--require", "makes Node load other code"},
    {"NODE_OPTIONS", "--import", "makes Node load other code"},
    {"NODE_OPTIONS", "loader", "makes Node load other code"},
    {"GIT_SSH GIT_SSH_COMMAND GIT_EXTERNAL_DIFF GIT_EXEC_PATH TAR_OPTIONS LESSOPEN", "",
     "makes a program run other commands"},
};

void risk_variable_set(struct risk_scan *scan, const char *name, const char *value)
{
    for (size_t i = 0; *value && i < COUNT_OF(loaders); i++)
        if (risk_scan_listed(loaders[i].names, name) && strstr(value, loaders[i].containing))
            risk_reason_add(scan, RISK_UNKNOWN, loaders[i].why, NULL);
    if (text_starts(name, "BASH_FUNC_"))
        risk_reason_add(scan, RISK_UNKNOWN, "replaces a command with a function", NULL);
    risk_names_set(scan, &scan->variables, name, value, NULL);
}

bool risk_variable_assign(struct risk_scan *scan, const char *word)
{
    size_t length = risk_variable_name_length(word);
    const char *equals = strchr(word, '='), *name, *value, *old;

    if (!length || !equals)
        return false;
    name = risk_scan_copy(scan, word, length);
    old = risk_names_text(&scan->variables, name);
    value = equals + 1;
    if (text_starts(word + length, "+="))
        value = risk_scan_join(scan, old ? old : ANY_TEXT, value, "");
    else if (word + length != equals)
        value = ANY_TEXT; /* one element of an array */
    risk_variable_set(scan, name, value);
    return true;
}

void risk_variable_set_arguments(struct risk_scan *scan, struct risk_words args)
{
    struct risk_words *kept = SCAN_NEW(scan, struct risk_words);

    *kept = args;
    /* The text only tells whether a branch has changed them. */
    risk_names_set(scan, &scan->variables, "@", risk_scan_line(scan, args), kept);
}

size_t risk_variable_name_length(const char *text)
{
    size_t length = 0;

    while (text[length] == '_' || isalnum((unsigned char)text[length]))
        length++;
    return isdigit((unsigned char)text[0]) ? 0 : length;
}
