/* What of a network policy a browser can enforce for a preview's page. It knows only hosts. */
#pragma once

#include "alcove/egress/egress.h"

#define EGRESS_BROWSER_MAX_ENTRIES 100

/* Whether the policy allows every public host, so that a page needs no limits. */
bool egress_browser_is_open(const struct egress *policy);
/*
 * The entries that a page may reach: the names, wildcards and single IPv4 addresses to which the
 * sandbox may send any request. The caller releases them.
 */
struct egress_entries egress_browser_entries(const struct egress *policy);
