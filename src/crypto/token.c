#include "alcove/crypto/token.h"

#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "alcove/base/id.h"
#include "alcove/base/scope.h"

void token_mac(const unsigned char key[TOKEN_KEY_BYTES], const void *message, size_t length,
               unsigned char mac[SHA256_BYTES])
{
    if (!HMAC(EVP_sha256(), key, TOKEN_KEY_BYTES, message, length, mac, NULL))
        abort(); /* only for want of memory, as in mem.h */
}

void token_sign(const unsigned char key[TOKEN_KEY_BYTES], char *hex, size_t size,
                const char *format, ...)
{
    AUTO_FREE char *message = NULL;
    unsigned char mac[SHA256_BYTES];
    va_list arguments;
    int length;

    va_start(arguments, format);
    length = vasprintf(&message, format, arguments);
    va_end(arguments);
    if (length < 0)
        abort();
    token_mac(key, message, (size_t)length, mac);
    id_hex(mac, size / 2, hex);
}

void token_hash(const char *secret, char hash[SHA256_HEX_SIZE])
{
    sha256_hex(secret, strlen(secret), hash, SHA256_HEX_SIZE);
}

bool token_equal(const void *a, const void *b, size_t length)
{
    return CRYPTO_memcmp(a, b, length) == 0;
}
