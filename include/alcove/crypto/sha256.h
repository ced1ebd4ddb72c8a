/* SHA-256. Nothing here allocates or can fail. */
#pragma once

#include <openssl/sha.h>
#include <stddef.h>

#define SHA256_BYTES 32
#define SHA256_HEX_SIZE (2 * SHA256_BYTES + 1)

void sha256_digest(const void *bytes, size_t length, unsigned char digest[SHA256_BYTES]);
/* Writes the first `size` - 1 digits and a NUL. `size` is odd, and SHA256_HEX_SIZE at most. */
void sha256_hex(const void *bytes, size_t length, char *hex, size_t size);

/* A hash in the making. It may be copied, to go on from there in several ways, or just dropped. */
struct sha256 {
    SHA256_CTX state;
};

struct sha256 sha256_begin(void);
void sha256_add(struct sha256 *hash, const void *bytes, size_t length);
void sha256_end(struct sha256 *hash, unsigned char digest[SHA256_BYTES]);
void sha256_end_hex(struct sha256 *hash, char hex[SHA256_HEX_SIZE]);
