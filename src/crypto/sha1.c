#include "alcove/crypto/sha1.h"

#include <openssl/sha.h>
#include <string.h>

#include "alcove/crypto/base64.h"

char *sha1_base64(const char *text)
{
    unsigned char digest[SHA_DIGEST_LENGTH];

    if (!SHA1((const unsigned char *)text, strlen(text), digest))
        return NULL;
    return base64_encode(digest, sizeof(digest));
}
