/*
 * A closed list, since iconv runs in the server on hostile bytes, and since its own names take
 * options, such as "//IGNORE", that lose text.
 */
#include "tool/encoding.h"

#include <ctype.h>
#include <string.h>

#include "alcove/base/mem.h"
#include "alcove/base/text.h"

#define SEPARATORS "-_ "

/* clang-format off */
#define MARK(bytes) bytes, sizeof(bytes) - 1
#define NO_MARK MARK("")
#define WINDOWS(number) {"windows-" #number, "CP" #number, "cp" #number, NO_MARK}
#define ISO(part, aliases) {"iso-8859-" #part, "ISO-8859-" #part, aliases, NO_MARK}
#define DOS(number) {"cp" #number, "IBM" #number, "ibm" #number, NO_MARK}

static const struct encoding encodings[] = {
    {"utf-8", "UTF-8", "ascii,us-ascii", NO_MARK},
    {"utf-16le", "UTF-16LE", "", NO_MARK},
    {"utf-16be", "UTF-16BE", "", NO_MARK},
    {"utf-32le", "UTF-32LE", "", NO_MARK},
    {"utf-32be", "UTF-32BE", "", NO_MARK},
    /* The mark of UTF-32 begins with that of UTF-16, so it comes first. */
    {"utf-8-sig", "UTF-8", "utf-8-bom", MARK(TEXT_BOM)},
    {"utf-32", "UTF-32LE", "", MARK("\xff\xfe\0\0")},
    {"utf-32be", "UTF-32BE", "", MARK("\0\0\xfe\xff")},
    {"utf-16", "UTF-16LE", "", MARK("\xff\xfe")},
    {"utf-16be", "UTF-16BE", "", MARK("\xfe\xff")},
    /* Files that go by these names have Windows' additions. */
    {"shift_jis", "CP932", "cp932,sjis,ms932,windows-31j", NO_MARK},
    {"gbk", "GBK", "cp936,gb2312,windows-936", NO_MARK},
    {"big5", "BIG5", "cp950", NO_MARK},
    {"euc-kr", "CP949", "cp949,uhc,windows-949", NO_MARK},
    {"gb18030", "GB18030", "", NO_MARK},
    {"big5-hkscs", "BIG5-HKSCS", "", NO_MARK},
    {"euc-jp", "EUC-JP", "", NO_MARK},
    {"windows-874", "CP874", "cp874,tis-620,iso-8859-11", NO_MARK},
    WINDOWS(1250), WINDOWS(1251), WINDOWS(1252), WINDOWS(1253), WINDOWS(1254), WINDOWS(1255),
    WINDOWS(1256), WINDOWS(1257), WINDOWS(1258),
    ISO(1, "latin1"), ISO(2, "latin2"), ISO(3, "latin3"), ISO(4, "latin4"), ISO(5, ""), ISO(6, ""),
    ISO(7, ""), ISO(8, ""), ISO(9, "latin5"), ISO(10, "latin6"), ISO(13, "latin7"),
    ISO(14, "latin8"), ISO(15, "latin9"), ISO(16, "latin10"),
    DOS(437), DOS(850), DOS(852), DOS(866),
    {"koi8-r", "KOI8-R", "", NO_MARK},
    {"koi8-u", "KOI8-U", "", NO_MARK},
    {"macintosh", "MACINTOSH", "mac-roman", NO_MARK},
};
/* clang-format on */

static bool is_same_name(const char *known, const char *given)
{
    for (;; known++, given++) {
        known += strspn(known, SEPARATORS);
        given += strspn(given, SEPARATORS);
        if (!*known || !*given || *known != tolower((unsigned char)*given))
            return !*known && !*given;
    }
}

static bool goes_by(const struct encoding *encoding, const char *given)
{
    AUTO_FREE char *names = mem_printf("%s,%s", encoding->name, encoding->aliases);

    for (char *rest = names, *name; (name = strsep(&rest, ","));)
        if (*name && is_same_name(name, given))
            return true;
    return false;
}

const struct encoding *encoding_named(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(encodings); i++)
        if (goes_by(&encodings[i], name ? name : "utf-8"))
            return &encodings[i];
    return NULL;
}

const struct encoding *encoding_marked(const char *bytes, size_t length)
{
    for (size_t i = 0; i < COUNT_OF(encodings); i++)
        if (encodings[i].mark_length && encodings[i].mark_length <= length &&
            memcmp(bytes, encodings[i].mark, encodings[i].mark_length) == 0)
            return &encodings[i];
    return NULL;
}

static int check_name(json_t **value, struct error *err)
{
    if (encoding_named(json_string_value(*value)))
        return 0;
    return error_field(err, "",
                       "must be one such as utf-8, utf-8-sig, utf-16, windows-1250 to "
                       "windows-1258, iso-8859-1, gbk, gb18030, big5, shift_jis, euc-jp, euc-kr or "
                       "koi8-r; convert any other with code");
}

const struct field encoding_fields[] = {
    FIELD("encoding", STRING,
          "The file's encoding, if it is not UTF-8: windows-1252, gbk, shift_jis and so on.",
          .max = 64, .check = check_name),
    FIELD_END,
};
