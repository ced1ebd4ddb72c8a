/* MD5, only for protocols that demand it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define MD5_BYTES 16

/* False where OpenSSL forbids it. */
bool md5_digest(const void *bytes, size_t length, unsigned char digest[MD5_BYTES]);
