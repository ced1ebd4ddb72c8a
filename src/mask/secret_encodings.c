#include "alcove/mask/secret_encodings.h"

#include <ctype.h>
#include <string.h>
#include <unistr.h>

#include "alcove/base/id.h"
#include "alcove/base/mem.h"
#include "alcove/crypto/base64.h"
#include "alcove/schema/doc.h"

#define BLANKS " \t\r\n"
/* Shorter ones would turn up by chance. */
#define SHORTEST_ENCODED 8
#define SHORTEST_LINE 16
#define MOST_LINES 64

void secret_encodings_percent(const char *text, const char *kept, struct buf *out)
{
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        if (*at < 0x80 && (isalnum(*at) || strchr("-._~", *at) || strchr(kept, *at)))
            buf_append(out, at, 1);
        else
            buf_printf(out, "%%%02X", *at);
    }
}

struct encoder {
    secret_encodings_fn *each;
    void *data;
    struct buf text;
};

static void emit(struct encoder *encoder, const char *bytes, size_t length, size_t shortest)
{
    if (length >= shortest)
        encoder->each(encoder->data, bytes, length);
}

static void emit_text(struct encoder *encoder)
{
    emit(encoder, encoder->text.data, encoder->text.length, SHORTEST_ENCODED);
    buf_consume(&encoder->text, encoder->text.length);
}

static const char *trim(const char *text, size_t *length)
{
    while (*length && strchr(BLANKS, *text))
        text++, --*length;
    while (*length && strchr(BLANKS, text[*length - 1]))
        --*length;
    return text;
}

/* A private key is often printed with other line ends, or indented. */
static void emit_lines(struct encoder *encoder, const char *value)
{
    for (size_t count = 0; *value && count < MOST_LINES; count++) {
        size_t whole = strcspn(value, "\r\n"), length = whole;
        const char *line = trim(value, &length);

        emit(encoder, line, length, SHORTEST_LINE);
        value += whole + strspn(value + whole, "\r\n");
    }
}

/* Of the digits, those that depend on the value alone, and not on what comes before or after. */
static void emit_base64(struct encoder *encoder, const char *value, size_t shift)
{
    AUTO_BUF struct buf shifted = {.limit = encoder->text.limit, .secret = true};
    size_t first = (shift * 8 + 5) / 6, end = (shift + strlen(value)) * 8 / 6;

    buf_append(&shifted, "  ", shift);
    buf_puts(&shifted, value);
    base64_append(&encoder->text, shifted.data, shifted.length);
    emit(encoder, encoder->text.data + first, end - first, SHORTEST_ENCODED);
    buf_consume(&encoder->text, encoder->text.length);
}

static void emit_json(struct encoder *encoder, const char *value, size_t flags)
{
    AUTO_JSON json_t *string = doc_string(value);
    AUTO_FREE char *quoted = json_dumps(string, JSON_ENCODE_ANY | flags);

    /* Other libraries write the digits of an escape in lower case. */
    for (char *at = quoted; (at = strchr(at, '\\')); at += 2)
        for (size_t digit = 2; at[1] == 'u' && digit < 6; digit++)
            at[digit] = (char)tolower((unsigned char)at[digit]);
    emit(encoder, quoted + 1, strlen(quoted) - 2, SHORTEST_ENCODED);
}

/* For ASCII that is the value itself. A reader drops the zeros of what it searches. */
static void emit_utf16_without_zeros(struct encoder *encoder, const char *value, bool big_endian)
{
    size_t count = 0;
    AUTO_FREE uint16_t *units = u8_to_u16((const uint8_t *)value, strlen(value), NULL, &count);

    for (size_t at = 0; units && at < 2 * count; at++) {
        unsigned char byte = units[at / 2] >> (at % 2 != big_endian ? 8 : 0);

        buf_append(&encoder->text, &byte, byte != 0);
    }
    emit_text(encoder);
    if (units)
        explicit_bzero(units, count * sizeof(*units));
}

static void emit_encodings(struct encoder *encoder, const char *value)
{
    static const char *const unescaped[] = {"", "/", ":@"};
    static const size_t json_styles[] = {0, JSON_ENSURE_ASCII,
                                         JSON_ENSURE_ASCII | JSON_ESCAPE_SLASH};

    for (const char *at = value; *at; at++) /* as in a host's name */
        buf_append(&encoder->text, &(char){(char)tolower((unsigned char)*at)}, 1);
    emit_text(encoder);
    for (const char *at = value; *at; at++) {
        char digits[3];

        id_hex(at, 1, digits);
        buf_puts(&encoder->text, digits);
    }
    emit_text(encoder);
    for (size_t shift = 0; shift < 3; shift++)
        emit_base64(encoder, value, shift);
    for (size_t i = 0; i < COUNT_OF(unescaped); i++) {
        secret_encodings_percent(value, unescaped[i], &encoder->text);
        emit_text(encoder);
    }
    for (size_t i = 0; i < COUNT_OF(json_styles); i++)
        emit_json(encoder, value, json_styles[i]);
    emit_utf16_without_zeros(encoder, value, false);
    emit_utf16_without_zeros(encoder, value, true);
}

void secret_encodings_each(const char *value, secret_encodings_fn *each, void *data)
{
    size_t length = strlen(value);
    struct encoder encoder = {each, data, {.limit = 3 * length + 8, .secret = true}};
    const char *start = trim(value, &length);
    AUTO_FREE char *trimmed = mem_strndup(start, length);

    if (!length)
        return;
    emit(&encoder, trimmed, length, 1);
    emit_lines(&encoder, trimmed);
    emit_encodings(&encoder, trimmed);
    buf_release(&encoder.text);
    explicit_bzero(trimmed, length);
}
