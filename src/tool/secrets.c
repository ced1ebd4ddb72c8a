#include "tool/secrets.h"

#include "alcove/base/mem.h"
#include "alcove/base/text.h"

#define HOLDS_SECRET "holds_secret"

void secrets_mask_bytes(const struct mask *mask, struct buf *bytes, bool is_cut)
{
    struct mask_stream stream = MASK_STREAM;
    struct buf masked = BUF_INIT(stream.pending.limit);

    mask_pass(mask, &stream, buf_text(bytes), bytes->length, !is_cut, &masked);
    buf_release(&stream.pending);
    buf_release(bytes);
    *bytes = masked;
}

static bool holds_one(const struct mask *mask, const char *text)
{
    AUTO_FREE char *masked = mask_text(mask, text);

    return !text_equal(masked, text);
}

/* Without its zeros, ASCII is itself in UTF-16 and UTF-32 of either byte order. */
static bool bytes_hold_one(const struct mask *mask, const struct textfile *file)
{
    AUTO_FREE char *narrow = mem_zero(file->length + 1, 1);

    for (size_t from = 0, to = 0; from < file->length; from++)
        if (file->bytes[from])
            narrow[to++] = file->bytes[from];
    return holds_one(mask, narrow);
}

char *secrets_mask_text(const struct mask *mask, const struct textfile *file, struct error *err)
{
    const char *text = buf_text(&file->lines.text);
    AUTO_FREE char *masked = mask_text(mask, text);

    if (!mask || !text_equal(masked, text) || !bytes_hold_one(mask, file))
        return TAKE(masked);
    return error_null(
        error_set(err, ERROR_CONFLICT, HOLDS_SECRET,
                  "the file holds a secret that can't be masked in %s; name its right `encoding`",
                  file->encoding->name));
}

int secrets_check_editable(const struct mask *mask, const struct textfile *file, struct error *err)
{
    if (!mask || (!holds_one(mask, buf_text(&file->lines.text)) && !bytes_hold_one(mask, file)))
        return 0;
    return error_set(err, ERROR_CONFLICT, HOLDS_SECRET,
                     "the file holds a secret; change it with code, or write it anew");
}
