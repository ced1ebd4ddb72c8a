#include "alcove/skill/metadata/skill_text.h"

#include <ctype.h>
#include <string.h>
#include <unicase.h>
#include <unictype.h>
#include <uninorm.h>

#include "alcove/base/buf.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/charset/charset.h"
#include "alcove/skill/metadata/warning.h"

/* Takes over bytes that need have no NUL at their end, and drops those within. */
static char *adopt(uint8_t *made, size_t length)
{
    char *text = mem_zero(length + 1, 1), *to = text;

    for (size_t i = 0; made && i < length; i++)
        if (made[i])
            *to++ = (char)made[i];
    free(made);
    return text;
}

char *skill_text_convert(const char *charset, const char *bytes, size_t length)
{
    struct buf text = BUF_INIT(3 * length);

    charset_decode(charset, CHARSET_LENIENT, bytes, length, &text, &(struct error){0});
    return adopt((uint8_t *)text.data, text.length);
}

char *skill_text_compose(const char *text)
{
    size_t size = 0;
    uint8_t *made = u8_normalize(UNINORM_NFC, (const uint8_t *)text, strlen(text), NULL, &size);

    return adopt(made, size);
}

/* A few stray bytes don't make a file that has characters of UTF-8 one of another encoding. */
static bool is_mostly_utf8(const char *bytes, size_t length)
{
    size_t good = 0, bad = 0;

    for (size_t at = 0; at < length;) {
        int size = text_decode(bytes + at, length - at, &(uint32_t){0});

        good += size > 1;
        bad += size <= 0;
        at += size > 0 ? (size_t)size : 1;
    }
    return good >= bad;
}

static char *to_utf8(const char *bytes, size_t length, json_t *warnings)
{
    const char *charset = is_mostly_utf8(bytes, length) ? "UTF-8" : "Windows-1252";

    if (length >= 2 && memcmp(bytes, "\xff\xfe", 2) == 0)
        charset = "UTF-16LE";
    if (length >= 2 && memcmp(bytes, "\xfe\xff", 2) == 0)
        charset = "UTF-16BE";
    if (!text_valid(bytes, length))
        warning_add(warnings, "not_utf8",
                    "SKILL.md is not valid UTF-8, and was read as %s. If its letters look wrong, "
                    "save it as UTF-8.",
                    charset);
    return skill_text_convert(charset, bytes, length);
}

char *skill_text_decode(const char *bytes, size_t length, json_t *warnings)
{
    AUTO_FREE char *marked = to_utf8(bytes, length, warnings);
    char *text = marked;

    while (text_bom_length(text))
        text += text_bom_length(text);
    if (strchr(text, '\r'))
        warning_add(warnings, "line_endings", "The CRLF line endings of SKILL.md became LF.");
    return mem_strndup(text, text_to_unix(text, TEXT_CRLF | TEXT_CR));
}

char *skill_text_trim(const char *text, size_t length)
{
    while (length && isspace((unsigned char)*text))
        text++, length--;
    while (length && isspace((unsigned char)text[length - 1]))
        length--;
    return mem_strndup(text, length);
}

char *skill_text_line(const char *text, size_t most)
{
    AUTO_BUF struct buf line = BUF_INIT(strlen(text));
    bool gap = false;

    for (; *text; text++) {
        bool blank = *text == ' ' || iscntrl((unsigned char)*text);

        if (!blank && gap && line.length)
            buf_puts(&line, " ");
        if (!blank)
            buf_append(&line, text, 1);
        gap = blank;
    }
    return skill_text_trim(buf_text(&line), text_head(buf_text(&line), line.length, most));
}

static char *simplify(const char *words)
{
    size_t length = 0, count = 0;
    AUTO_FREE uint8_t *lower =
        u8_tolower((const uint8_t *)words, strlen(words), NULL, UNINORM_NFKC, NULL, &length);
    AUTO_BUF struct buf name = BUF_INIT(SKILL_TEXT_NAME_BYTES);
    bool gap = true;
    uint32_t character;

    for (size_t at = 0; lower && at < length;) {
        const char *bytes = (const char *)lower + at;
        int size = text_decode(bytes, length - at, &character);
        bool joined = gap && name.length;

        if (size <= 0)
            break;
        at += (size_t)size;
        if (character == '\'' || character == 0x2019 ||
            uc_is_property_default_ignorable_code_point(character))
            continue;
        /* Many scripts write their vowels as marks. */
        gap = !uc_is_general_category_withtable(character, UC_CATEGORY_MASK_L | UC_CATEGORY_MASK_N |
                                                               (gap ? 0 : UC_CATEGORY_MASK_M));
        if (!gap && ((count += joined + 1) > SKILL_TEXT_NAME_CHARS ||
                     buf_printf(&name, "%s%.*s", joined ? "-" : "", size, bytes) < 0))
            break;
    }
    return buf_take(&name);
}

/* Twice, since normalising makes capitals ("™" is "TM"), and what is dropped may free a mark. */
char *skill_text_to_name(const char *words)
{
    AUTO_FREE char *once = simplify(words);

    return simplify(once);
}
