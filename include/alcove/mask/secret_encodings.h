/* The ways in which programs commonly write a value. */
#pragma once

#include "alcove/base/buf.h"

void secret_encodings_base64(const char *bytes, size_t length, struct buf *out);
/* False if it is not base64. The padding may be missing. */
bool secret_encodings_from_base64(const char *text, struct buf *out);
/* Escapes all but letters, digits, "-._~" and the characters in `kept`. */
void secret_encodings_percent(const char *text, const char *kept, struct buf *out);

/*
 * Calls `each` with the value less the blanks around it; with each of its long lines; and in lower
 * case, hex, base64 at every alignment, a URL, a JSON string, and UTF-16 less its zero bytes. Some
 * of these may be the same.
 */
typedef void secret_encodings_fn(void *data, const char *bytes, size_t length);
void secret_encodings_each(const char *value, secret_encodings_fn *each, void *data);
