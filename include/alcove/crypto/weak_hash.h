/* MD5 and SHA-1, which are broken, and are here only because S3 and WebSocket demand them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define WEAK_HASH_MD5_BYTES 16

/* False where OpenSSL forbids it. */
bool weak_hash_md5(const void *bytes, size_t length, unsigned char digest[WEAK_HASH_MD5_BYTES]);
/* The digest in base64, which the caller frees; NULL if OpenSSL has no SHA-1. */
char *weak_hash_sha1(const char *text);
