/*
 * Refuses a request's head that the daemon, a proxy and the client might each read differently.
 *
 * libmicrohttpd 1.0 refuses a NUL and a folded line itself. Before that, it ends a target or a
 * value at a NUL and renames a folded header: "DELETE /a<NUL>/b" would delete /a, and Alcove-User
 * could go unseen. The version that counts is the one that is loaded, since all have one soname.
 */
#pragma once

#include "http/handler/exchange.h"

/* Whether the library can be told to refuse those, with MHD_OPTION_STRICT_FOR_CLIENT. */
bool head_check_library_is_strict(void);
int head_check(const struct exchange *exchange, struct error *err);
