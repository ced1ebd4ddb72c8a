/* The headers by which a server in a sandbox could send a browser where its page may not go. */
#pragma once

#include "alcove/gateway/inspect/http_head.h"
#include "http/preview/browser_policy.h"

/*
 * May replace the value, or free it and set it to NULL if the header is to be left out. Refuses a
 * redirect that the policy does not allow.
 */
int browser_headers_filter(const struct browser_policy *policy, const struct http_head *response,
                           const char *name, char **value, struct error *err);
