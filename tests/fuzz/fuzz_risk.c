/* A libFuzzer target: the first byte picks the language. docs/commands.md has the command. */
#include <stdint.h>
#include <string.h>

#include "alcove/base/mem.h"
#include "alcove/base/scope.h"
#include "alcove/base/text.h"
#include "alcove/policy/risk.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const enum risk_form forms[] = {RISK_FORM_SHELL, RISK_FORM_PYTHON, RISK_FORM_NODE};
    AUTO_FREE char *text = mem_strndup((const char *)data, size);
    struct risk_report report;

    if (!*text)
        return 0;
    risk_classify(&(struct risk_run){forms[data[0] % 3], .code = text + 1}, &report);
    for (size_t i = 0; i < report.count; i++)
        if (!text_printable(report.reasons[i].text, strlen(report.reasons[i].text)))
            abort();
    return 0;
}
