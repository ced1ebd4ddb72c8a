/*
 * libmicrohttpd 0.9.75 ends a target or a header's value at a raw NUL, and renames a header that is
 * folded over two lines. So "DELETE /a<NUL>/b" would delete /a, and Alcove-User could go unseen.
 */
#pragma once

#include "alcove/http/exchange.h"

/* Refuses a head of which the library has dropped a part. `method` and `path` are its own. */
int intact_check(const struct exchange *exchange, const char *method, const char *path,
                 struct error *err);
