#include "alcove/service/core/notice.h"

#include <stdio.h>

#include "alcove/base/text.h"
#include <stdarg.h>

#define MORE_CODE "more_notices"
#define MORE_DETAIL "There were more notices of these kinds, which are left out."

const struct field notice_fields[] = {
    FIELD("code", STRING, "What kind of thing happened; stable."),
    FIELD("detail", STRING, "The same in words, for the model."),
    FIELD_END_AS("Notice"),
};

static json_t *make(const char *code, const char *detail)
{
    return json_pack("{s:s, s:o}", "code", code, "detail", doc_string(detail));
}

/* With no detail, any of that code. */
static bool has(const json_t *notices, const char *code, const char *detail)
{
    DOC_EACH (notice, notices)
        if (text_equal(doc_text(notice, "code"), code) &&
            (!detail || text_equal(doc_text(notice, "detail"), detail)))
            return true;
    return false;
}

void notice_add(json_t *notices, const char *code, const char *format, ...)
{
    AUTO_JSON json_t *notice = NULL;
    char detail[NOTICE_DETAIL_SIZE];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(detail, sizeof(detail), format, arguments);
    va_end(arguments);
    notice = make(code, detail);
    if (has(notices, code, doc_text(notice, "detail")))
        return;
    if (json_array_size(notices) < NOTICE_MAX || !has(notices, code, NULL))
        json_array_append(notices, notice);
    else if (!has(notices, MORE_CODE, MORE_DETAIL))
        json_array_append_new(notices, make(MORE_CODE, MORE_DETAIL));
}
