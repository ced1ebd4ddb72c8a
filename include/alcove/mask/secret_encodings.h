/* The ways in which programs commonly write a value. */
#pragma once

#include "alcove/base/buf.h"

/* Escapes all but letters, digits, "-._~" and the characters in `kept`. */
void secret_encodings_percent(const char *text, const char *kept, struct buf *out);

/*
 * Calls `each` with the value less the blanks around it; with each of its long lines; and in lower
 * case, hex, base64 at every alignment, a URL, a JSON string, and UTF-16 less its zero bytes. Some
 * of these may be the same.
 */
typedef void secret_encodings_fn(void *data, const char *bytes, size_t length);
void secret_encodings_each(const char *value, secret_encodings_fn *each, void *data);
