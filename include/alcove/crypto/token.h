/* Signing, storing and comparing what proves who a caller is. The signature is HMAC-SHA-256. */
#pragma once

#include <stdbool.h>

#include "alcove/base/error.h"
#include "alcove/crypto/sha256.h"

#define TOKEN_KEY_BYTES 32

void token_mac(const unsigned char key[TOKEN_KEY_BYTES], const void *message, size_t length,
               unsigned char mac[SHA256_BYTES]);
/*
 * Signs the formatted text, and writes `hex` as sha256_hex() does. The format names the purpose:
 * two uses of one key must never be able to make the same text.
 */
PRINTF(4, 5)
void token_sign(const unsigned char key[TOKEN_KEY_BYTES], char *hex, size_t size,
                const char *format, ...);
/* What is stored in place of a secret. It has no salt, so the secret must be random. */
void token_hash(const char *secret, char hash[SHA256_HEX_SIZE]);
/* Takes the same time wherever they differ. */
bool token_equal(const void *a, const void *b, size_t length);
