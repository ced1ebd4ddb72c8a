#include "service/storage/attachment_name.h"

#include <limits.h>
#include <string.h>
#include <unictype.h>
#include <uninorm.h>
#include <unistr.h>

#include "alcove/base/buf.h"
#include "alcove/base/mem.h"
#include "alcove/base/scope.h"
#include "alcove/base/text.h"

#define IDEOGRAPHIC_SPACE 0x3000

/* They are part of how emoji, and Persian and Indic words, are written. */
static bool shapes_letters(ucs4_t character)
{
    return uc_is_property_join_control(character) || uc_is_property_variation_selector(character);
}

/* Gives NULL for a character that is typed as it is. */
static const char *replacement_of(ucs4_t character, enum attachment_name_form form)
{
    bool on_keys = form == ATTACHMENT_NAME_ON_KEYS;

    if (uc_is_property_white_space(character))
        return on_keys || character != IDEOGRAPHIC_SPACE ? " " : NULL;
    if (uc_is_property_default_ignorable_code_point(character))
        return on_keys || !shapes_letters(character) ? "" : NULL;
    if ((character >= 0x2010 && character <= 0x2011) ||
        (on_keys && ((character >= 0x2012 && character <= 0x2015) || character == 0x2212)))
        return "-";
    if (on_keys && character >= 0x2018 && character <= 0x201f)
        return character < 0x201c ? "'" : "\"";
    return on_keys && character == 0x2026 ? "..." : NULL;
}

static void replace_characters(const char *name, enum attachment_name_form form, struct buf *typed)
{
    ucs4_t character;

    for (const uint8_t *at = (const uint8_t *)name, *next; (next = u8_next(&character, at));
         at = next) {
        const char *replacement = replacement_of(character, form);

        if (!replacement)
            buf_append(typed, at, (size_t)(next - at));
        else if (typed->length || !text_equal(replacement, " "))
            buf_puts(typed, replacement);
    }
}

char *attachment_name_typed(const char *name, enum attachment_name_form form)
{
    AUTO_BUF struct buf plain = BUF_INIT(strlen(name));
    AUTO_FREE char *composed = NULL, *typed = NULL;
    size_t length = 0;

    if (text_valid(name, strlen(name)))
        replace_characters(name, form, &plain);
    composed = (char *)u8_normalize(UNINORM_NFC, (const uint8_t *)buf_text(&plain), plain.length,
                                    NULL, &length);
    while (composed && length && composed[length - 1] == ' ')
        length--;
    if (!composed || length == 0 || length > NAME_MAX)
        return mem_strdup(name);
    typed = mem_strndup(composed, length);
    return text_equal(typed, ".") || text_equal(typed, "..") ? mem_strdup(name) : TAKE(typed);
}

json_t *attachment_name_list_unusual(struct db *db, int64_t conversation, struct error *err)
{
    return db_rows(db, err,
                   "SELECT name FROM attachments WHERE conversation = ? AND blob IS NOT NULL"
                   " AND (name GLOB '*[^ -~]*' OR name != trim(name))"
                   " ORDER BY created_at DESC, version DESC",
                   conversation);
}
