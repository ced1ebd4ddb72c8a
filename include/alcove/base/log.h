/* One line on standard error per event, as text or as JSON. Control characters are escaped. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "alcove/base/error.h"

#define LOG_REQUEST_SIZE 65

/* A list ends with {0}. A field with no text is a number. */
struct log_field {
    const char *name, *text;
    int64_t number;
};

/* Before any thread. */
void log_use_json(bool json);
bool log_uses_json(void);

/* The id that this thread's lines carry from now on; "" for none. */
void log_set_request(const char *id);
const char *log_request(void);

void log_event(const char *level, const char *message, const struct log_field *fields);
PRINTF(2, 3) void log_line(const char *level, const char *format, ...);

#define log_info(...) log_line("info", __VA_ARGS__)
#define log_warn(...) log_line("warn", __VA_ARGS__)
#define log_error(...) log_line("error", __VA_ARGS__)
