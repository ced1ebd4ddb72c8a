#include "alcove/crypto/base64.h"

#include <openssl/evp.h>
#include <string.h>

#include "alcove/base/scope.h"

#define DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"

char *base64_encode(const void *bytes, size_t length)
{
    char *text = mem_resize(NULL, length / 3 + 2, 4);

    EVP_EncodeBlock((unsigned char *)text, bytes, (int)length);
    return text;
}

void base64_append(struct buf *out, const void *bytes, size_t length)
{
    AUTO_FREE char *text = base64_encode(bytes, length);

    buf_puts(out, text);
    explicit_bzero(text, strlen(text));
}

bool base64_decode(const char *text, struct buf *out)
{
    size_t digits = strspn(text, DIGITS), padded = (digits + 3) / 4 * 4;
    AUTO_FREE char *whole = mem_printf("%.*s===", (int)digits, text);
    AUTO_FREE unsigned char *bytes = mem_zero(padded + 1, 1);

    return !text[digits + strspn(text + digits, "=")] && digits % 4 != 1 &&
           EVP_DecodeBlock(bytes, (const unsigned char *)whole, (int)padded) >= 0 &&
           buf_append(out, bytes, digits * 3 / 4) == 0;
}
