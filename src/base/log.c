#include "alcove/base/log.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "alcove/base/clock.h"
#include "alcove/base/text.h"

#define MESSAGE_MAX 2048
#define ESCAPE_MAX sizeof("\\u0000")

/* It has room for a message that is all escapes, and for the fields. */
struct line {
    char text[ESCAPE_MAX * MESSAGE_MAX + 2048];
    size_t used;
};

static bool as_json;
static _Thread_local char request[LOG_REQUEST_SIZE];

void log_use_json(bool json)
{
    as_json = json;
}

bool log_uses_json(void)
{
    return as_json;
}

void log_set_request(const char *id)
{
    TEXT_COPY(request, id);
}

const char *log_request(void)
{
    return request;
}

/* Leaves room for the line's end. */
static void put(struct line *line, const char *text)
{
    size_t length = strlen(text);

    if (length < sizeof(line->text) - line->used) {
        memcpy(line->text + line->used, text, length + 1);
        line->used += length;
    }
}

static void put_escaped(struct line *line, const char *text)
{
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        char piece[ESCAPE_MAX] = {(char)*at};

        if (*at < ' ' || *at == 0x7f)
            snprintf(piece, sizeof(piece), as_json ? "\\u%04x" : "\\x%02x", *at);
        else if (as_json && (*at == '"' || *at == '\\'))
            put(line, "\\");
        put(line, piece);
    }
}

static void put_field(struct line *line, const struct log_field *field)
{
    const char *quote = as_json && field->text ? "\"" : "";
    char number[sizeof("-9223372036854775808")];

    snprintf(number, sizeof(number), "%" PRId64, field->number);
    put(line, as_json ? ",\"" : " ");
    put(line, field->name);
    put(line, as_json ? "\":" : "=");
    put(line, quote);
    put_escaped(line, field->text ? field->text : number);
    put(line, quote);
}

void log_event(const char *level, const char *message, const struct log_field *fields)
{
    char now[CLOCK_TEXT_SIZE];
    struct line line;

    line.used = 0;
    put(&line, as_json ? "{\"time\":\"" : "");
    put(&line, clock_format(clock_wall_ms(), now));
    put(&line, as_json ? "\",\"level\":\"" : " ");
    put(&line, level);
    put(&line, as_json ? "\",\"message\":\"" : " ");
    put_escaped(&line, message);
    put(&line, as_json ? "\"" : "");
    for (; fields && fields->name; fields++)
        put_field(&line, fields);
    if (*request)
        put_field(&line, &(struct log_field){.name = "request_id", .text = request});
    put(&line, as_json ? "}" : "");
    line.text[line.used++] = '\n';
    /* One write, so that lines of several threads and processes don't mix. */
    if (write(STDERR_FILENO, line.text, line.used) < 0)
        return;
}

void log_line(const char *level, const char *format, ...)
{
    char message[MESSAGE_MAX];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    text_mend_in_place(message);
    log_event(level, message, NULL);
}
