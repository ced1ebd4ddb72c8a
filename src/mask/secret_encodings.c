#include "alcove/mask/secret_encodings.h"

#include <ctype.h>
#include <string.h>
#include <unistr.h>

#include "alcove/base/id.h"
#include "alcove/base/mem.h"
#include "alcove/schema/doc.h"
#include "crypto/base64.h"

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

struct speller {
    secret_encodings_fn *each;
    void *data;
    struct buf text;
};

static void offer(struct speller *speller, const char *bytes, size_t length, size_t shortest)
{
    if (length >= shortest)
        speller->each(speller->data, bytes, length);
}

static void offer_text(struct speller *speller)
{
    offer(speller, speller->text.data, speller->text.length, SHORTEST_ENCODED);
    buf_consume(&speller->text, speller->text.length);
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
static void offer_lines(struct speller *speller, const char *value)
{
    for (size_t count = 0; *value && count < MOST_LINES; count++) {
        size_t whole = strcspn(value, "\r\n"), length = whole;
        const char *line = trim(value, &length);

        offer(speller, line, length, SHORTEST_LINE);
        value += whole + strspn(value + whole, "\r\n");
    }
}

/* Of the digits, those that depend on the value alone, and not on what comes before or after. */
static void offer_base64(struct speller *speller, const char *value, size_t shift)
{
    AUTO_BUF struct buf shifted = {.limit = speller->text.limit, .secret = true};
    size_t first = (shift * 8 + 5) / 6, end = (shift + strlen(value)) * 8 / 6;

    buf_append(&shifted, "  ", shift);
    buf_puts(&shifted, value);
    base64_append(&speller->text, shifted.data, shifted.length);
    offer(speller, speller->text.data + first, end - first, SHORTEST_ENCODED);
    buf_consume(&speller->text, speller->text.length);
}

static void offer_json(struct speller *speller, const char *value, size_t flags)
{
    AUTO_JSON json_t *string = doc_string(value);
    AUTO_FREE char *quoted = json_dumps(string, JSON_ENCODE_ANY | flags);

    /* Other libraries write the digits of an escape in lower case. */
    for (char *at = quoted; (at = strchr(at, '\\')); at += 2)
        for (size_t digit = 2; at[1] == 'u' && digit < 6; digit++)
            at[digit] = (char)tolower((unsigned char)at[digit]);
    offer(speller, quoted + 1, strlen(quoted) - 2, SHORTEST_ENCODED);
}

/* For ASCII that is the value itself. A reader drops the zeros of what it searches. */
static void offer_utf16_without_zeros(struct speller *speller, const char *value, bool big_endian)
{
    size_t count = 0;
    AUTO_FREE uint16_t *units = u8_to_u16((const uint8_t *)value, strlen(value), NULL, &count);

    for (size_t at = 0; units && at < 2 * count; at++) {
        unsigned char byte = units[at / 2] >> (at % 2 != big_endian ? 8 : 0);

        buf_append(&speller->text, &byte, byte != 0);
    }
    offer_text(speller);
    if (units)
        explicit_bzero(units, count * sizeof(*units));
}

static void offer_encodings(struct speller *speller, const char *value)
{
    static const char *const unescaped[] = {"", "/", ":@"};
    static const size_t json_styles[] = {0, JSON_ENSURE_ASCII,
                                         JSON_ENSURE_ASCII | JSON_ESCAPE_SLASH};

    for (const char *at = value; *at; at++) /* as in a host's name */
        buf_append(&speller->text, &(char){(char)tolower((unsigned char)*at)}, 1);
    offer_text(speller);
    for (const char *at = value; *at; at++) {
        char digits[3];

        id_hex(at, 1, digits);
        buf_puts(&speller->text, digits);
    }
    offer_text(speller);
    for (size_t shift = 0; shift < 3; shift++)
        offer_base64(speller, value, shift);
    for (size_t i = 0; i < COUNT_OF(unescaped); i++) {
        secret_encodings_percent(value, unescaped[i], &speller->text);
        offer_text(speller);
    }
    for (size_t i = 0; i < COUNT_OF(json_styles); i++)
        offer_json(speller, value, json_styles[i]);
    offer_utf16_without_zeros(speller, value, false);
    offer_utf16_without_zeros(speller, value, true);
}

void secret_encodings_each(const char *value, secret_encodings_fn *each, void *data)
{
    size_t length = strlen(value);
    struct speller speller = {each, data, {.limit = 3 * length + 8, .secret = true}};
    const char *start = trim(value, &length);
    AUTO_FREE char *trimmed = mem_strndup(start, length);

    if (!length)
        return;
    offer(&speller, trimmed, length, 1);
    offer_lines(&speller, trimmed);
    offer_encodings(&speller, trimmed);
    buf_release(&speller.text);
    explicit_bzero(trimmed, length);
}
