/* For SHA256_CTX. An EVP_MD_CTX allocates when it is made and when it is copied. */
#define OPENSSL_SUPPRESS_DEPRECATED

#include "alcove/crypto/sha256.h"

#include "alcove/base/id.h"

struct sha256 sha256_begin(void)
{
    struct sha256 hash;

    SHA256_Init(&hash.state);
    return hash;
}

void sha256_add(struct sha256 *hash, const void *bytes, size_t length)
{
    SHA256_Update(&hash->state, bytes, length);
}

void sha256_end(struct sha256 *hash, unsigned char digest[SHA256_BYTES])
{
    SHA256_Final(digest, &hash->state);
}

void sha256_end_hex(struct sha256 *hash, char hex[SHA256_HEX_SIZE])
{
    unsigned char digest[SHA256_BYTES];

    sha256_end(hash, digest);
    id_hex(digest, sizeof(digest), hex);
}

void sha256_digest(const void *bytes, size_t length, unsigned char digest[SHA256_BYTES])
{
    struct sha256 hash = sha256_begin();

    sha256_add(&hash, bytes, length);
    sha256_end(&hash, digest);
}

void sha256_hex(const void *bytes, size_t length, char *hex, size_t size)
{
    unsigned char digest[SHA256_BYTES];

    sha256_digest(bytes, length, digest);
    id_hex(digest, size / 2, hex);
}
