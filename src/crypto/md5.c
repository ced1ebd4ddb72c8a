#include "alcove/crypto/md5.h"

#include <openssl/evp.h>

bool md5_digest(const void *bytes, size_t length, unsigned char digest[MD5_BYTES])
{
    return EVP_Digest(bytes, length, digest, NULL, EVP_md5(), NULL);
}
