/*
 * The one error convention: a function that can fail takes `struct error *err` last, and on
 * failure fills it and returns a negative number. Callers add context; the top logs it once.
 */
#pragma once

#include <stddef.h>

/* Each kind has the value of the HTTP status that reports it. */
enum error_kind {
    ERROR_INVALID = 400,
    ERROR_UNAUTHENTICATED = 401,
    ERROR_FORBIDDEN = 403,
    ERROR_NOT_FOUND = 404,
    ERROR_METHOD = 405,
    ERROR_CONFLICT = 409,
    ERROR_GONE = 410,
    ERROR_PRECONDITION = 412,
    ERROR_TOO_LARGE = 413,
    ERROR_RANGE = 416,
    ERROR_UNPROCESSABLE = 422,
    ERROR_BUSY = 429,
    ERROR_INTERNAL = 500,
    ERROR_UPSTREAM = 502,
    ERROR_UNAVAILABLE = 503,
    ERROR_NO_SPACE = 507,
};

/* Holds no pointer, so that it can be copied between processes. */
struct error {
    enum error_kind kind;
    int errnum;        /* the errno behind it, or 0 */
    char code[40];     /* stable, snake_case */
    char field[160];   /* the input field at fault, or empty */
    char detail[1024]; /* what went wrong and what to do; always valid UTF-8 */
};

#define PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

PRINTF(4, 5)
void error_fill(struct error *err, enum error_kind kind, const char *code, const char *format, ...);
PRINTF(3, 4) void error_fill_field(struct error *err, const char *field, const char *format, ...);
PRINTF(2, 3) void error_fill_errno(struct error *err, const char *format, ...);
PRINTF(2, 3) void error_prefix(struct error *err, const char *format, ...);

static inline int error_failed(void)
{
    return -1;
}

/* These all yield -1, in a way that the compiler and the analysers can see. */

/* error_set(err, ERROR_CONFLICT, "config_in_use", "format", ...) */
#define error_set(...) (error_fill(__VA_ARGS__), error_failed())
/* error_field(err, "resources.disk_mb", "format", ...): bad input, code `invalid_field`. */
#define error_field(...) (error_fill_field(__VA_ARGS__), error_failed())
/* error_errno(err, "open %s", name): appends errno's text. A full volume is ERROR_NO_SPACE. */
#define error_errno(...) (error_fill_errno(__VA_ARGS__), error_failed())
/* error_wrap(err, "start the sandbox"): puts context before the detail. */
#define error_wrap(...) (error_prefix(__VA_ARGS__), error_failed())
/* error_internal(err, "format", ...): our own fault, with no errno. */
#define error_internal(err, ...) error_set(err, ERROR_INTERNAL, "internal_error", __VA_ARGS__)

/* For a function that gives a pointer: return error_null(error_set(err, ...)); */
static inline void *error_null(int failed)
{
    (void)failed;
    return NULL;
}

/* Makes an error that came from another process safe to use: ends its strings, mends its text. */
void error_sanitize(struct error *err);
