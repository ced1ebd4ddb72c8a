#include "alcove/charset/charset.h"

#include <errno.h>
#include <stdint.h>

int charset_open(struct charset_converter *converter, const char *to, const char *from,
                 struct error *err)
{
    converter->handle = iconv_open(to, from);
    converter->is_open = (intptr_t)converter->handle != -1;
    return converter->is_open ? 0 : error_errno(err, "convert %s to %s", from, to);
}

void charset_close(struct charset_converter *converter)
{
    if (converter->is_open)
        iconv_close(converter->handle);
    converter->is_open = false;
}

/* Gives whether there is more to do. With `in` NULL it writes what was held back for an accent. */
static bool convert_some(iconv_t handle, char **in, size_t *length, struct buf *out)
{
    char chunk[16384], *end = chunk;
    size_t room = sizeof(chunk);
    bool is_full = iconv(handle, in, length, &end, &room) == (size_t)-1 && errno == E2BIG;

    return buf_append(out, chunk, (size_t)(end - chunk)) == 0 && is_full;
}

size_t charset_convert(struct charset_converter *converter, const char *bytes, size_t length,
                       struct buf *out)
{
    char *in = (char *)bytes;

    while (convert_some(converter->handle, &in, &length, out))
        continue;
    convert_some(converter->handle, NULL, NULL, out);
    return (size_t)(in - bytes);
}

ssize_t charset_decode(const char *charset, enum charset_mode mode, const char *bytes,
                       size_t length, struct buf *out, struct error *err)
{
    AUTO_CONVERTER struct charset_converter decoder = {0};
    size_t done = 0;

    if (charset_open(&decoder, "UTF-8", charset, err) < 0)
        return -1;
    while ((done += charset_convert(&decoder, bytes + done, length - done, out)) < length &&
           mode == CHARSET_LENIENT && buf_puts(out, "?") == 0)
        done++;
    return (ssize_t)(length - done);
}
