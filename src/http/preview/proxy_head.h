/* What changes in the heads of a preview's request and response on their way. */
#pragma once

#include "alcove/base/buf.h"
#include "alcove/gateway/inspect/http_head.h"
#include "http/preview/browser_policy.h"

#define PROXY_HEAD_MAX (128U << 10)

/*
 * Development servers refuse names that they don't know, other than localhost and those below it.
 * So under any other domain, a server is asked for as localhost:PORT, and its redirects rewritten.
 */
struct proxy_origins {
    char *outer; /* as the browser has it */
    char *inner; /* as the server is told */
    uint16_t port;
};

void proxy_head_find_origins(const struct request *request, uint16_t port,
                             struct proxy_origins *origins);
void proxy_head_release_origins(struct proxy_origins *origins);

/* The request's head for the server, with none of the daemon's credentials. */
int proxy_head_write_request(const struct request *request, const struct proxy_origins *origins,
                             bool upgrade, struct buf *out, struct error *err);
/*
 * The response's headers for the client, without those that reach beyond the preview's own origin,
 * and with those of the page's policy. In `out` each name and each value ends with a NUL. A
 * redirect that the policy does not allow is refused.
 */
int proxy_head_filter_response(const struct http_head *response,
                               const struct proxy_origins *origins,
                               const struct browser_policy *policy, struct buf *out,
                               struct error *err);
