/* Strings and UTF-8. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TEXT_REPLACEMENT "\xef\xbf\xbd"
#define TEXT_BOM "\xef\xbb\xbf"

/*
 * Decodes the first character. Gives its length, or 0 if the bytes so far are a valid beginning,
 * or minus the number of bytes that one replacement character should stand for.
 */
int text_decode(const char *bytes, size_t length, uint32_t *character);
bool text_valid(const char *bytes, size_t length);
/* Valid UTF-8 with no control character. */
bool text_printable(const char *bytes, size_t length);
/* A copy in which every invalid sequence is U+FFFD. The caller frees it. */
char *text_mend(const char *bytes, size_t length);
/* Overwrites invalid bytes with '?'. */
void text_mend_in_place(char *text);

/* These three take valid UTF-8. */
size_t text_count(const char *text, size_t length);
/* The bytes taken by the first, or the last, `characters` characters. */
size_t text_head(const char *text, size_t length, size_t characters);
size_t text_tail(const char *text, size_t length, size_t characters);

/* Copies what fits, never half a character, and ends it. False if it was cut. */
bool text_copy(char *to, size_t size, const char *from);
#define TEXT_COPY(array, from) text_copy(array, sizeof(array), from)

/* The length of the byte order mark that it begins with, or 0. */
size_t text_bom_length(const char *text);

enum text_line_end {
    TEXT_CRLF = 1 << 0,
    TEXT_CR = 1 << 1 /* with no LF after it */
};

/* In place: drops a byte order mark, and turns these line ends into LF. Gives the length. */
size_t text_to_unix(char *text, unsigned line_ends);

/* NULL equals only NULL. */
bool text_equal(const char *a, const char *b);
bool text_starts(const char *text, const char *prefix);
bool text_ends(const char *text, const char *suffix);
/* What follows the last "/", or all of it. */
const char *text_last_part(const char *path);
/*
 * Passes a string in single or double quotes, or else one byte. A backslash escapes a byte inside
 * the kinds of quote that `escaping` lists.
 */
const char *text_step_over_quotes(const char *at, const char *escaping);

/* For a terminal: makes "?" of each control character but tab and line feed. */
void text_hide_controls(char *bytes, size_t length);
