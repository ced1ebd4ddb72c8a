/* Text with LF for each line's end, and beside it the ends that the lines really have. */
#pragma once

#include "alcove/base/buf.h"

#define LINES_MAX_BYTES (64U << 20)

struct lines {
    struct buf text;
    struct buf ends; /* a byte for each LF of the text */
    bool cr_ends;    /* a CR alone ends a line, which is so only where there is no LF */
};

void lines_release(struct lines *lines);
#define AUTO_LINES __attribute__((cleanup(lines_release)))

/* With `like`, a lone CR counts as it does there. */
void lines_split(struct lines *lines, const char *text, const struct lines *like);
/* Appends `length` bytes of the text with their own ends. *line is that of `from`, and advances. */
void lines_restore(const struct lines *lines, const char *from, size_t length, size_t *line,
                   struct buf *out);

/*
 * For each LF of `new`, the line of `old`, counted from 0, whose end it is to have: a line that is
 * the same, or else the one in its place. Both have LF alone. The caller frees it.
 */
size_t *lines_pair(const char *old, const char *new);
/* Appends `new` in place of an `old` that begins in this line, with the ends of `pairs`. */
void lines_restore_new(const struct lines *lines, size_t line, const char *new, const size_t *pairs,
                       struct buf *out);
