/* Puts the values of the credentials that are bound to a host into a request for it. */
#pragma once

#include "alcove/gateway/inspect/http_head.h"

/*
 * For a request that the policy has allowed. Rewrites its headers, and appends `path` as it is to
 * be sent. The body is left alone: a host may publish what it is sent there.
 */
int credential_inject_request(struct http_head *head, const struct destination *to,
                              const char *path, struct buf *new_path, struct error *err);
