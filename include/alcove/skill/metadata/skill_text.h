/* Text as editors save it and people write it. The caller frees every result. */
#pragma once

#include "alcove/schema/doc.h"

#define SKILL_TEXT_NAME_CHARS 64
#define SKILL_TEXT_NAME_BYTES 200

/* UTF-8 with LF from a SKILL.md: UTF-8, UTF-16 with its mark, or else Windows-1252. */
char *skill_text_decode(const char *bytes, size_t length, json_t *warnings);
/* From a character set that iconv knows. What that can't read becomes "?". */
char *skill_text_convert(const char *charset, const char *bytes, size_t length);
/* Valid UTF-8 in its composed form, which is how people type what macOS stores decomposed. */
char *skill_text_compose(const char *text);
/* Without blanks at its ends. */
char *skill_text_trim(const char *text, size_t length);
/* On one line with single spaces, and cut to `most` characters. */
char *skill_text_line(const char *text, size_t most);

/* A skill's name: lower-case letters of any script and digits, joined by "-". It may be empty. */
char *skill_text_to_name(const char *words);
