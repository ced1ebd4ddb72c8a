#include "alcove/skill/metadata/warning.h"

#include <stdarg.h>
#include <stdio.h>

#include "alcove/base/text.h"

#define MOST_OF_A_KIND 5

void warning_add(json_t *warnings, const char *code, const char *format, ...)
{
    size_t alike = 0;
    va_list arguments;
    char detail[640];

    DOC_EACH (warning, warnings)
        alike += text_equal(doc_text(warning, "code"), code);
    if (!warnings || alike == MOST_OF_A_KIND)
        return;
    va_start(arguments, format);
    vsnprintf(detail, sizeof(detail), format, arguments);
    va_end(arguments);
    json_array_append_new(warnings,
                          json_pack("{s:s, s:o}", "code", code, "detail", doc_string(detail)));
}
