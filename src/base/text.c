#include "alcove/base/text.h"

#include <string.h>

#include "alcove/base/buf.h"

static bool continues(char byte)
{
    return ((unsigned char)byte & 0xc0) == 0x80;
}

int text_decode(const char *bytes, size_t length, uint32_t *character)
{
    const unsigned char *at = (const unsigned char *)bytes;
    unsigned low = 0x80, high = 0xbf;
    uint32_t value;
    int size;

    if (!length)
        return 0;
    if (at[0] < 0x80) {
        *character = at[0];
        return 1;
    }
    if (at[0] < 0xc2 || at[0] > 0xf4)
        return -1;
    size = at[0] < 0xe0 ? 2 : at[0] < 0xf0 ? 3 : 4;
    value = at[0] & (0x7fU >> size);
    /* The second byte's range rules out overlong forms, surrogates and values past U+10FFFF. */
    if (at[0] == 0xe0 || at[0] == 0xf0)
        low = at[0] == 0xe0 ? 0xa0 : 0x90;
    if (at[0] == 0xed || at[0] == 0xf4)
        high = at[0] == 0xed ? 0x9f : 0x8f;
    for (int i = 1; i < size; i++, low = 0x80, high = 0xbf) {
        if ((size_t)i == length)
            return 0;
        if (at[i] < low || at[i] > high)
            return -i;
        value = value << 6 | (at[i] & 0x3fU);
    }
    *character = value;
    return size;
}

static bool scan(const char *bytes, size_t length, bool allow_controls)
{
    for (size_t at = 0; at < length;) {
        uint32_t character;
        int size = text_decode(bytes + at, length - at, &character);

        if (size <= 0)
            return false;
        if (!allow_controls && (character < 0x20 || (character >= 0x7f && character < 0xa0)))
            return false;
        at += (size_t)size;
    }
    return true;
}

bool text_valid(const char *bytes, size_t length)
{
    return scan(bytes, length, true);
}

bool text_printable(const char *bytes, size_t length)
{
    return scan(bytes, length, false);
}

char *text_mend(const char *bytes, size_t length)
{
    struct buf mended = BUF_INIT(3 * length);

    for (size_t at = 0; at < length;) {
        uint32_t character;
        int size = text_decode(bytes + at, length - at, &character);

        if (size > 0)
            buf_append(&mended, bytes + at, (size_t)size);
        else
            buf_puts(&mended, TEXT_REPLACEMENT);
        at = size ? at + (size_t)(size < 0 ? -size : size) : length;
    }
    return buf_take(&mended);
}

void text_mend_in_place(char *text)
{
    for (size_t at = 0, length = strlen(text); at < length;) {
        uint32_t character;
        int size = text_decode(text + at, length - at, &character);

        if (size > 0)
            at += (size_t)size;
        else
            text[at++] = '?';
    }
}

size_t text_count(const char *text, size_t length)
{
    size_t count = 0;

    for (size_t at = 0; at < length; at++)
        count += !continues(text[at]);
    return count;
}

size_t text_head(const char *text, size_t length, size_t characters)
{
    size_t at = 0;

    while (at < length && (continues(text[at]) || characters-- > 0))
        at++;
    return at;
}

size_t text_tail(const char *text, size_t length, size_t characters)
{
    size_t at = length;

    while (at > 0 && characters > 0)
        characters -= !continues(text[--at]);
    return length - at;
}

bool text_copy(char *to, size_t size, const char *from)
{
    size_t length = strnlen(from, size);
    bool fits = length < size;

    if (!fits) {
        length = size - 1;
        while (length > 0 && continues(from[length]))
            length--;
    }
    memmove(to, from, length);
    to[length] = '\0';
    return fits;
}

size_t text_bom_length(const char *text)
{
    return text_starts(text, TEXT_BOM) ? strlen(TEXT_BOM) : 0;
}

size_t text_to_unix(char *text, unsigned line_ends)
{
    size_t length = 0;

    for (const char *from = text + text_bom_length(text); *from; from++)
        if (*from != '\r' || !(line_ends & (from[1] == '\n' ? TEXT_CRLF : TEXT_CR)))
            text[length++] = *from;
        else if (from[1] != '\n')
            text[length++] = '\n';
    text[length] = '\0';
    return length;
}

bool text_equal(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

bool text_starts(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool text_ends(const char *text, const char *suffix)
{
    size_t length = strlen(text), wanted = strlen(suffix);

    return length >= wanted && strcmp(text + length - wanted, suffix) == 0;
}

const char *text_last_part(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash ? slash + 1 : path;
}

const char *text_step_over_quotes(const char *at, const char *escaping)
{
    const char quote = *at++;

    if (quote != '\'' && quote != '"')
        return at;
    while (*at && *at != quote)
        at += *at == '\\' && at[1] && strchr(escaping, quote) ? 2 : 1;
    return at + (*at != '\0');
}

void text_hide_controls(char *bytes, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        unsigned char byte = bytes[i];

        if (byte == 0xc2 && i + 1 < length && (bytes[i + 1] & 0xe0) == 0x80)
            memset(bytes + i, '?', 2);
        else if ((byte < ' ' && byte != '\t' && byte != '\n') || byte == 0x7f)
            bytes[i] = '?';
    }
}
