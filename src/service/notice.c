#include "alcove/service/notice.h"

#include <stdio.h>

const struct field notice_fields[] = {
    FIELD("code", STRING, "What kind of thing happened; stable."),
    FIELD("detail", STRING, "The same in words, for the model."),
    FIELD_END_AS("Notice"),
};

void notice_addv(json_t *notices, const char *code, const char *format, va_list arguments)
{
    AUTO_JSON json_t *notice = NULL;
    char detail[2048];
    const json_t *other;
    size_t i;

    vsnprintf(detail, sizeof(detail), format, arguments);
    notice = json_pack("{s:s, s:o}", "code", code, "detail", doc_string(detail));
    json_array_foreach (notices, i, other)
        if (json_equal(notice, other))
            return;
    if (json_array_size(notices) < NOTICE_MAX)
        json_array_append(notices, notice);
}

void notice_add(json_t *notices, const char *code, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    notice_addv(notices, code, format, arguments);
    va_end(arguments);
}
