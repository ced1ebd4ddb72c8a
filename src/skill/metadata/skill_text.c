#include "alcove/skill/metadata/skill_text.h"

#include <ctype.h>
#include <string.h>
#include <unicase.h>
#include <uniconv.h>
#include <unictype.h>
#include <uninorm.h>

#include "alcove/base/buf.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/skill/metadata/warning.h"

/* Takes over what libunistring gave, which has no NUL at its end, and drops those within. */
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
    size_t size = 0;
    uint8_t *made =
        u8_conv_from_encoding(charset, iconveh_question_mark, bytes, length, NULL, NULL, &size);

    return adopt(made, size);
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
    char *text = to_utf8(bytes, length, warnings), *to = text;
    const char *from = text;

    while (text_starts(from, SKILL_TEXT_BOM))
        from += strlen(SKILL_TEXT_BOM);
    if (strchr(from, '\r'))
        warning_add(warnings, "line_endings", "The CRLF line endings of SKILL.md became LF.");
    for (; *from; from++)
        if (*from != '\r')
            *to++ = *from;
        else if (from[1] != '\n')
            *to++ = '\n';
    *to = '\0';
    return text;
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
