/* Base64 in the standard alphabet. What is written has padding and no line breaks. */
#pragma once

#include "alcove/base/buf.h"
#include "alcove/base/mem.h"

/* The caller frees it. */
MEM_NEVER_NULL char *base64_encode(const void *bytes, size_t length);
/* Leaves no other copy in memory, so it will do for a secret. */
void base64_append(struct buf *out, const void *bytes, size_t length);
/* Padding is optional. False if it is not base64, or does not fit. */
bool base64_decode(const char *text, struct buf *out);
