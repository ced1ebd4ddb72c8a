#include "alcove/base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "alcove/base/text.h"

PRINTF(4, 0)
static void fill(struct error *err, enum error_kind kind, const char *code, const char *format,
                 va_list arguments)
{
    /* Built aside, since the arguments may point into *err. */
    struct error made = {.kind = kind};

    TEXT_COPY(made.code, code);
    vsnprintf(made.detail, sizeof(made.detail), format, arguments);
    text_mend_in_place(made.detail);
    *err = made;
}

static void append(struct error *err, const char *text)
{
    size_t used = strlen(err->detail);

    snprintf(err->detail + used, sizeof(err->detail) - used, ": %s", text);
    text_mend_in_place(err->detail);
}

void error_fill(struct error *err, enum error_kind kind, const char *code, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    fill(err, kind, code, format, arguments);
    va_end(arguments);
}

void error_fill_field(struct error *err, const char *field, const char *format, ...)
{
    char name[sizeof(err->field)];
    va_list arguments;

    TEXT_COPY(name, field);
    text_mend_in_place(name);
    va_start(arguments, format);
    fill(err, ERROR_INVALID, "invalid_field", format, arguments);
    va_end(arguments);
    TEXT_COPY(err->field, name);
}

void error_fill_errno(struct error *err, const char *format, ...)
{
    int errnum = errno;
    bool full = errnum == ENOSPC || errnum == EDQUOT;
    char reason[128];
    va_list arguments;

    va_start(arguments, format);
    fill(err, full ? ERROR_NO_SPACE : ERROR_INTERNAL, full ? "no_space" : "internal_error", format,
         arguments);
    va_end(arguments);
    append(err, strerror_r(errnum, reason, sizeof(reason)));
    err->errnum = errnum;
}

void error_prefix(struct error *err, const char *format, ...)
{
    char cause[sizeof(err->detail)];
    va_list arguments;

    TEXT_COPY(cause, err->detail);
    va_start(arguments, format);
    vsnprintf(err->detail, sizeof(err->detail), format, arguments);
    va_end(arguments);
    append(err, cause);
}

static void sanitize(char *text, size_t size)
{
    text[size - 1] = '\0';
    text_mend_in_place(text);
}

void error_sanitize(struct error *err)
{
    if (err->kind < ERROR_INVALID || err->kind > ERROR_NO_SPACE)
        err->kind = ERROR_INTERNAL;
    sanitize(err->code, sizeof(err->code));
    sanitize(err->field, sizeof(err->field));
    sanitize(err->detail, sizeof(err->detail));
}
