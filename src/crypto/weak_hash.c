#include "alcove/crypto/weak_hash.h"

#include <openssl/evp.h>
#include <openssl/sha.h>
#include <string.h>

#include "alcove/crypto/base64.h"

bool weak_hash_md5(const void *bytes, size_t length, unsigned char digest[WEAK_HASH_MD5_BYTES])
{
    return EVP_Digest(bytes, length, digest, NULL, EVP_md5(), NULL);
}

char *weak_hash_sha1(const char *text)
{
    unsigned char digest[SHA_DIGEST_LENGTH];

    if (!SHA1((const unsigned char *)text, strlen(text), digest))
        return NULL;
    return base64_encode(digest, sizeof(digest));
}
