#include "service/runs/traceback.h"

#include <string.h>

#define HEADING "Traceback (most recent call last):\n"
#define FRAME "  File \""
#define FRAME_REST "    " /* its source, and the marks below that */
#define SEARCHED_BYTES (256U << 10)

static bool starts(const char *at, const char *end, const char *prefix)
{
    return (size_t)(end - at) >= strlen(prefix) && memcmp(at, prefix, strlen(prefix)) == 0;
}

static const char *next_line(const char *at, const char *end)
{
    const char *line_end = memchr(at, '\n', (size_t)(end - at));

    return line_end ? line_end + 1 : end;
}

static bool is_library_frame(const char *at, const char *end)
{
    static const char *const marks[] = {"/lib/python", "-packages/", "\"<frozen ", ".pyx\"",
                                        ".pxi\""};
    size_t length = (size_t)(next_line(at, end) - at);

    for (size_t i = 0; i < COUNT_OF(marks) && starts(at, end, FRAME); i++)
        if (memmem(at, length, marks[i], strlen(marks[i])))
            return true;
    return false;
}

/* Of library frames in a row only the last stays, which raised the error or called back. */
static void add_condensed(struct capture *capture, const char *at, const char *end)
{
    AUTO_BUF struct buf text = BUF_INIT(CAPTURE_MAX);
    size_t left_out = 0;

    for (const char *next; at < end; at = next) {
        next = next_line(at, end);
        while (starts(at, end, FRAME) && starts(next, end, FRAME_REST))
            next = next_line(next, end);
        if (is_library_frame(at, end) && is_library_frame(next, end)) {
            left_out++;
            continue;
        }
        if (left_out)
            buf_printf(&text, "  [... %zu library frame%s left out ...]\n", left_out,
                       left_out == 1 ? "" : "s");
        left_out = 0;
        buf_append(&text, at, (size_t)(next - at));
    }
    capture_add_all(capture, buf_text(&text), text.length);
}

/* Releases the capture. */
static void add_cut(struct buf *text, struct capture *capture, size_t most)
{
    AUTO_JSON json_t *cut = capture_cut(capture, most, &(bool){false});

    buf_append(text, json_string_value(cut), json_string_length(cut));
    buf_release(&capture->text);
}

json_t *traceback_cut(const struct capture *errors, size_t most)
{
    const char *start = buf_text(&errors->text), *end = start + errors->text.length;
    const char *first = NULL, *last = NULL;
    AUTO_BUF struct buf text = BUF_INIT(2 * (size_t)CAPTURE_MAX);
    struct capture before, traceback = CAPTURE_INIT;

    for (const char *at = start + capture_find_tail(errors, SEARCHED_BYTES);
         (at = memmem(at, (size_t)(end - at), HEADING, strlen(HEADING))); at++) {
        first = first ? first : at;
        last = at;
    }
    if (!first || errors->characters <= most)
        return capture_cut(errors, most, &(bool){false});
    before = capture_copy_start(errors, (size_t)(first - start));
    add_condensed(&before, first, last);
    add_condensed(&traceback, last, end);
    add_cut(&text, &before, most);
    add_cut(&text, &traceback, TRACEBACK_MAX_CHARS);
    return json_stringn_nocheck(text.data, text.length);
}
