#include "tool/textfile.h"

#include <string.h>

#include "alcove/base/text.h"
#include "alcove/charset/charset.h"

#define LONGEST_CHARACTER 4

void textfile_release(struct textfile *file)
{
    lines_release(&file->lines);
}

static int too_large(struct error *err)
{
    return error_set(err, ERROR_TOO_LARGE, "too_large",
                     "the file would be too large; change it with code");
}

static int refuse_bytes(const struct textfile *file, struct error *err)
{
    size_t line = file->lines.ends.length + 1;

    if (file->mark_length)
        return error_set(
            err, ERROR_CONFLICT, TEXTFILE_WRONG_ENCODING,
            "line %zu is not valid %s, which the file's byte order mark says it is; no "
            "`encoding` fits it, so open it with code",
            line, file->encoding->charset);
    return error_set(err, ERROR_CONFLICT, TEXTFILE_WRONG_ENCODING,
                     "line %zu is not valid %s, so the file has another encoding or is damaged; "
                     "name its `encoding`, such as windows-1252, gbk or shift_jis",
                     line, file->named ? file->encoding->name : "UTF-8");
}

int textfile_decode(struct textfile *file, struct error *err)
{
    const struct encoding *marked = encoding_marked(file->bytes, file->length);
    AUTO_BUF struct buf plain = BUF_INIT(LINES_MAX_BYTES);
    ssize_t left;

    file->encoding = marked ? marked : encoding_named(file->named);
    file->mark_length = marked ? marked->mark_length : 0;
    left = charset_decode(file->encoding->charset, CHARSET_STRICT, file->bytes + file->mark_length,
                          file->length - file->mark_length, &plain, err);
    if (left < 0)
        return -1;
    if (plain.overflow)
        return too_large(err);
    if (strlen(buf_text(&plain)) != plain.length ||
        (!marked && !file->named && memchr(file->bytes, '\0', file->length)))
        return error_set(
            err, ERROR_CONFLICT, TEXTFILE_NOT_TEXT,
            "this has NUL bytes, so it is not text, unless its `encoding` is utf-16le or "
            "utf-16be; open it with code, or view it if it is an image");
    lines_split(&file->lines, buf_text(&plain), NULL);
    if (left >= (file->is_cut ? LONGEST_CHARACTER : 1) ||
        !text_valid(buf_text(&plain), plain.length))
        return refuse_bytes(file, err);
    return 0;
}

/* A file on its way to its bytes. */
struct draft {
    const struct encoding *encoding;
    struct charset_converter encoder;
    struct buf text; /* what they must read back as */
    struct buf *bytes;
    size_t mark_length;
};

static void draft_release(struct draft *draft)
{
    charset_close(&draft->encoder);
    buf_release(&draft->text);
}

#define AUTO_DRAFT __attribute__((cleanup(draft_release)))

static int draft_begin(struct draft *draft, struct error *err)
{
    draft->text = BUF_INIT(LINES_MAX_BYTES);
    buf_append(draft->bytes, draft->encoding->mark, draft->mark_length);
    return charset_open(&draft->encoder, draft->encoding->charset, "UTF-8", err);
}

/* Names the character that `text` begins with. */
static int refuse_character(const struct draft *draft, const char *text, struct error *err)
{
    uint32_t character = 0;
    int length = text_decode(text, strnlen(text, LONGEST_CHARACTER), &character);

    return error_set(err, ERROR_CONFLICT, "not_encodable",
                     "\"%.*s\" (U+%04X) can't be saved in %s, so nothing was changed; do without "
                     "it, or convert the file to UTF-8 with code",
                     length > 0 ? length : 0, text, character, draft->encoding->name);
}

/* Encodes what the draft's text has from `start` on. */
static int draft_encode(struct draft *draft, size_t start, struct buf *out, struct error *err)
{
    const char *text = buf_text(&draft->text) + start;
    size_t length = draft->text.length - start;
    size_t taken = charset_convert(&draft->encoder, text, length, out);

    if (draft->text.overflow || out->overflow)
        return too_large(err);
    return taken < length ? refuse_character(draft, text + taken, err) : 0;
}

/* iconv writes some characters as others, such as a yen sign as a backslash in Shift-JIS. */
static int draft_verify(struct draft *draft, struct error *err)
{
    AUTO_BUF struct buf read = BUF_INIT(LINES_MAX_BYTES);
    const char *wanted = buf_text(&draft->text);
    size_t same = 0;
    ssize_t left;

    if (draft->text.overflow || draft->bytes->overflow)
        return too_large(err);
    left = charset_decode(draft->encoding->charset, CHARSET_STRICT,
                          buf_text(draft->bytes) + draft->mark_length,
                          draft->bytes->length - draft->mark_length, &read, err);
    if (left < 0)
        return -1;
    if (!left && read.length == draft->text.length && text_equal(buf_text(&read), wanted))
        return 0;
    while (same + 1 < draft->text.length && same < read.length && read.data[same] == wanted[same])
        same++;
    while (same && ((unsigned char)wanted[same] & 0xc0) == 0x80)
        same--;
    return refuse_character(draft, wanted + same, err);
}

/* A place in a file, three ways. */
struct cursor {
    const struct textfile *file;
    const char *text;
    size_t line, offset;
};

/*
 * Moves past `length` bytes of the text, and with `keep` copies the file's own bytes for them: some
 * encodings have two codes for one character.
 */
static int advance(struct cursor *at, size_t length, bool keep, struct draft *draft,
                   struct error *err)
{
    AUTO_BUF struct buf encoded = BUF_INIT(LINES_MAX_BYTES);
    size_t start = draft->text.length, left = at->file->length - at->offset, size;

    lines_restore(&at->file->lines, at->text, length, &at->line, &draft->text);
    if (draft_encode(draft, start, &encoded, err) < 0)
        return -1;
    at->text += length;
    size = *at->text && encoded.length < left ? encoded.length : left;
    if (keep)
        buf_append(draft->bytes, at->file->bytes + at->offset, size);
    else
        draft->text.data[draft->text.length = start] = '\0';
    at->offset += size;
    return 0;
}

static const char *find(const struct lines *lines, const char *from, const struct buf *old)
{
    return memmem(from, (size_t)(buf_text(&lines->text) + lines->text.length - from), old->data,
                  old->length);
}

static int count_places(const struct lines *lines, const struct buf *old, bool all,
                        struct error *err)
{
    int count = 0;

    for (const char *at = buf_text(&lines->text); (at = find(lines, at, old)); at += old->length)
        count++;
    if (count == 0)
        return error_field(err, "old_text",
                           "old_text is not in the file; read the file, and copy the text exactly");
    if (count > 1 && !all)
        return error_field(err, "old_text",
                           "old_text is in the file %d times; add lines around it to make it "
                           "unique, or set replace_all",
                           count);
    return count;
}

static int replace_each(const struct textfile *file, const struct buf *old, const char *new,
                        struct draft *draft, struct error *err)
{
    struct cursor at = {file, buf_text(&file->lines.text), 0, file->mark_length};
    AUTO_FREE size_t *pairs = lines_pair(buf_text(old), new);

    for (const char *place; (place = find(&file->lines, at.text, old));) {
        size_t start;

        if (advance(&at, (size_t)(place - at.text), true, draft, err) < 0)
            return -1;
        start = draft->text.length;
        lines_restore_new(&file->lines, at.line, new, pairs, &draft->text);
        if (draft_encode(draft, start, draft->bytes, err) < 0 ||
            advance(&at, old->length, false, draft, err) < 0)
            return -1;
    }
    return advance(&at, strlen(at.text), true, draft, err);
}

int textfile_replace(const struct textfile *file, const struct textfile_edit *edit, struct buf *out,
                     struct error *err)
{
    AUTO_DRAFT struct draft draft = {file->encoding, .bytes = out,
                                     .mark_length = file->mark_length};
    AUTO_LINES struct lines old = {0}, new = {0};
    int count;

    lines_split(&old, edit->old, &file->lines);
    lines_split(&new, edit->new, &file->lines);
    if (text_equal(buf_text(&old.text), buf_text(&new.text)) && !text_equal(edit->old, edit->new))
        return error_field(err, "new_text",
                           "new_text differs only in its line ends, which an edit keeps as they "
                           "are; convert them with code");
    count = count_places(&file->lines, &old.text, edit->all, err);
    if (count < 0 || draft_begin(&draft, err) < 0 ||
        replace_each(file, &old.text, buf_text(&new.text), &draft, err) < 0 ||
        draft_verify(&draft, err) < 0)
        return -1;
    return count;
}

int textfile_rewrite(const struct textfile *file, const char *content, struct buf *out,
                     struct error *err)
{
    const struct encoding *named = encoding_named(file->named);
    AUTO_DRAFT struct draft draft = {named, .bytes = out, .mark_length = named->mark_length};

    if (file->mark_length && !file->named) {
        draft.encoding = file->encoding;
        draft.mark_length = file->mark_length;
    }
    if (draft.mark_length)
        content += text_bom_length(content);
    if (draft_begin(&draft, err) < 0)
        return -1;
    if (strchr(content, '\r')) {
        buf_puts(&draft.text, content);
    } else {
        AUTO_FREE size_t *pairs = lines_pair(buf_text(&file->lines.text), content);

        lines_restore_new(&file->lines, 0, content, pairs, &draft.text);
    }
    return draft_encode(&draft, 0, out, err) < 0 ? -1 : draft_verify(&draft, err);
}
