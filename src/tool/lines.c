#include "tool/lines.h"

#include <string.h>

#include "alcove/base/mem.h"
#include "alcove/base/scope.h"
#include "alcove/base/text.h"

/* Past this many, lines are paired by their place alone. */
#define MOST_COMPARISONS 20000000

/* The first is what Python's csv module writes on Windows. The last must stay last. */
static const char *const line_ends[] = {"\r\r\n", "\r\n", "\n", "\r"};

void lines_release(struct lines *lines)
{
    buf_release(&lines->text);
    buf_release(&lines->ends);
}

void lines_split(struct lines *lines, const char *text, const struct lines *like)
{
    bool cr_ends = like ? like->cr_ends : !strchr(text, '\n');
    size_t kinds = COUNT_OF(line_ends) - !cr_ends;

    *lines = (struct lines){BUF_INIT(LINES_MAX_BYTES), BUF_INIT(LINES_MAX_BYTES), cr_ends};
    while (*text) {
        size_t kind = 0, length;

        while (kind < kinds && !text_starts(text, line_ends[kind]))
            kind++;
        if (kind < kinds) {
            buf_puts(&lines->text, "\n");
            buf_append(&lines->ends, &(unsigned char){(unsigned char)kind}, 1);
            length = strlen(line_ends[kind]);
        } else {
            length = 1 + strcspn(text + 1, "\r\n");
            buf_append(&lines->text, text, length);
        }
        text += length;
    }
}

/* A last line that has none gets that of the line before it. */
static const char *end_of(const struct lines *lines, size_t line)
{
    size_t count = lines->ends.length;

    return count ? line_ends[(unsigned char)lines->ends.data[line < count ? line : count - 1]]
                 : "\n";
}

void lines_restore(const struct lines *lines, const char *from, size_t length, size_t *line,
                   struct buf *out)
{
    const char *end = from + length;

    for (const char *at; (at = memchr(from, '\n', (size_t)(end - from))); from = at + 1) {
        buf_append(out, from, (size_t)(at - from));
        buf_puts(out, end_of(lines, (*line)++));
    }
    buf_append(out, from, (size_t)(end - from));
}

static size_t count_ends(const char *text)
{
    size_t count = 0;

    for (; (text = strchr(text, '\n')); text++)
        count++;
    return count;
}

/* Where each of `count` lines begins, and one more entry that is a byte past the last one's end. */
static const char **index_lines(const char *text, size_t count)
{
    const char **starts = mem_zero(count + 1, sizeof(*starts));

    starts[0] = text;
    for (size_t i = 0; i < count; i++)
        starts[i + 1] = starts[i] + strcspn(starts[i], "\n") + 1;
    return starts;
}

size_t *lines_pair(const char *old, const char *new)
{
    size_t count = count_ends(old) + !text_ends(old, "\n"), next = 0, budget = MOST_COMPARISONS;
    AUTO_FREE const char **starts = index_lines(old, count);
    size_t *pairs = mem_zero(count_ends(new) + 1, sizeof(*pairs)), *pair = pairs;

    for (const char *end; (end = strchr(new, '\n')); new = end + 1) {
        size_t length = (size_t)(end - new);

        *pair = next < count ? next : count - 1;
        for (size_t i = 0; i < count && budget; i++, budget--) {
            size_t at = (next + i) % count;

            if ((size_t)(starts[at + 1] - starts[at]) == length + 1 &&
                memcmp(starts[at], new, length) == 0) {
                *pair = at;
                break;
            }
        }
        next = *pair++ + 1;
    }
    return pairs;
}

void lines_restore_new(const struct lines *lines, size_t line, const char *new, const size_t *pairs,
                       struct buf *out)
{
    for (const char *end; (end = strchr(new, '\n')); new = end + 1) {
        buf_append(out, new, (size_t)(end - new));
        buf_puts(out, end_of(lines, line + *pairs++));
    }
    buf_puts(out, new);
}
