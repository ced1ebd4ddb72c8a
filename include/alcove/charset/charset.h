/* Converting between character sets, under iconv's names. No name may come from a caller of the
 * API. */
#pragma once

#include <iconv.h>
#include <sys/types.h>

#include "alcove/base/buf.h"

/* Converts one way. It starts as zeros. */
struct charset_converter {
    iconv_t handle;
    bool is_open;
};

int charset_open(struct charset_converter *converter, const char *to, const char *from,
                 struct error *err);
void charset_close(struct charset_converter *converter);
#define AUTO_CONVERTER __attribute__((cleanup(charset_close)))
/* Appends to `out` up to the first character that can't be converted. Gives the bytes taken. */
size_t charset_convert(struct charset_converter *converter, const char *bytes, size_t length,
                       struct buf *out);

enum charset_mode {
    CHARSET_STRICT, /* stop at an invalid byte */
    CHARSET_LENIENT /* write "?" for it, and go on */
};

/* Appends the bytes as UTF-8. Gives how many of them are left over. */
ssize_t charset_decode(const char *charset, enum charset_mode mode, const char *bytes,
                       size_t length, struct buf *out, struct error *err);
