#include "alcove/tool/textfile.h"

#include <iconv.h>
#include <string.h>

#include "alcove/base/mem.h"
#include "alcove/base/scope.h"

#define TEXT_MAX (64U << 20)

static const struct textfile_form {
    const char *mark;
    const char *encoding; /* NULL for UTF-8 */
} forms[] = {
    {"\xff\xfe", "UTF-16LE"}, {"\xfe\xff", "UTF-16BE"}, {"\xef\xbb\xbf", NULL}, {"", NULL}};

void textfile_release(struct textfile *file)
{
    buf_release(&file->text);
}

static int too_large(struct error *err)
{
    return error_set(err, ERROR_TOO_LARGE, "too_large", "the text would have more than %u MB",
                     TEXT_MAX >> 20);
}

static int not_text(struct error *err)
{
    return error_set(err, ERROR_CONFLICT, "not_text",
                     "this is not a text file; open it with code, or view it if it is an image");
}

/* Half a character at the end is dropped, since a large file is read only in part. */
static int convert(const char *to, const char *from, const char *bytes, size_t length,
                   struct buf *out, struct error *err)
{
    size_t room = 2 * length, left = room;
    AUTO_FREE char *converted = mem_zero(room + 1, 1);
    char *in = (char *)bytes, *end = converted;
    iconv_t converter = iconv_open(to, from);
    bool failed;

    if ((intptr_t)converter == -1)
        return error_errno(err, "convert %s to %s", from, to);
    failed = iconv(converter, &in, &length, &end, &left) == (size_t)-1 && errno != EINVAL;
    iconv_close(converter);
    buf_append(out, converted, room - left);
    return failed ? not_text(err) : 0;
}

/* Gives how many times it found `old`. */
static int swap(const char *text, const char *old, const char *new, struct buf *out)
{
    size_t length = strlen(old);
    const char *end = text + strlen(text);
    int count = 0;

    for (const char *at; !out->overflow && (at = memmem(text, (size_t)(end - text), old, length));
         text = at + length, count++) {
        buf_append(out, text, (size_t)(at - text));
        buf_puts(out, new);
    }
    buf_puts(out, text);
    return count;
}

static bool has_only_crlf(const char *text)
{
    const char *first = strchr(text, '\n');

    for (const char *at = first; at; at = strchr(at + 1, '\n'))
        if (at == text || at[-1] != '\r')
            return false;
    return first != NULL;
}

static void append_lines(const struct textfile *file, const char *text, struct buf *out)
{
    if (file->crlf)
        swap(text, "\r\n", "\n", out);
    else
        buf_puts(out, text);
}

int textfile_decode(struct textfile *file, const char *bytes, size_t length, struct error *err)
{
    AUTO_BUF struct buf plain = BUF_INIT(TEXT_MAX);
    const struct textfile_form *form = forms;
    size_t mark;

    while ((mark = strlen(form->mark)) > length || memcmp(bytes, form->mark, mark) != 0)
        form++;
    if (!form->encoding)
        buf_append(&plain, bytes + mark, length - mark);
    else if (convert("UTF-8", form->encoding, bytes + mark, length - mark, &plain, err) < 0)
        return -1;
    if (plain.overflow)
        return too_large(err);
    if (strlen(buf_text(&plain)) != plain.length)
        return not_text(err);
    *file = (struct textfile){BUF_INIT(TEXT_MAX), form, has_only_crlf(buf_text(&plain))};
    append_lines(file, buf_text(&plain), &file->text);
    return 0;
}

int textfile_encode(const struct textfile *file, struct buf *bytes, struct error *err)
{
    AUTO_BUF struct buf plain = BUF_INIT(TEXT_MAX);
    const char *encoding = file->form->encoding;

    swap(buf_text(&file->text), "\n", file->crlf ? "\r\n" : "\n", &plain);
    buf_puts(bytes, file->form->mark);
    if (!encoding)
        buf_append(bytes, buf_text(&plain), plain.length);
    else if (convert(encoding, "UTF-8", buf_text(&plain), plain.length, bytes, err) < 0)
        return -1;
    return plain.overflow || bytes->overflow ? too_large(err) : 0;
}

int textfile_replace(struct textfile *file, const char *old, const char *new, bool all,
                     struct error *err)
{
    AUTO_BUF struct buf from = BUF_INIT(TEXT_MAX), to = BUF_INIT(TEXT_MAX),
                        edited = BUF_INIT(TEXT_MAX);
    int count;

    append_lines(file, old, &from);
    append_lines(file, new, &to);
    count = swap(buf_text(&file->text), buf_text(&from), buf_text(&to), &edited);
    if (edited.overflow)
        return too_large(err);
    if (count == 0)
        return error_field(err, "old_text",
                           "old_text is not in the file; read the file, and copy the text exactly");
    if (count > 1 && !all)
        return error_field(err, "old_text",
                           "old_text is in the file %d times; add lines around it to make it "
                           "unique, or set replace_all",
                           count);
    buf_release(&file->text);
    file->text = edited;
    edited = (struct buf){0};
    return count;
}
