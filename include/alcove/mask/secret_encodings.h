/* The ways in which programs commonly write a value. */
#pragma once

#include "alcove/base/buf.h"

void spelling_base64(const char *bytes, size_t length, struct buf *out);
/* False if it is not base64. The padding may be missing. */
bool spelling_from_base64(const char *text, struct buf *out);
/* Escapes all but letters, digits, "-._~" and the characters in `kept`. */
void spelling_percent(const char *text, const char *kept, struct buf *out);

/*
 * Calls `each` with the value less the blanks around it; with each of its long lines; and in lower
 * case, hex, base64 at every alignment, a URL, a JSON string, and UTF-16 less its zero bytes. Some
 * of these may be the same.
 */
typedef void spelling_fn(void *data, const char *bytes, size_t length);
void spelling_each(const char *value, spelling_fn *each, void *data);
