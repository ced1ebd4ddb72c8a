/* Resolves an allowed host, checks its addresses, and connects to one that it checked. */
#pragma once

#include "gateway/proxy/gateway_state.h"

/* Gets a connected socket, which it takes, or else -1 and the reason. The dial is then gone. */
typedef void dial_fn(void *data, int fd, const struct error *failure);

/*
 * Uses the sandbox's share of the resolver. `address` is set to each address as it is tried. `done`
 * is never called from within this.
 */
struct dial *dial_start(const struct sandbox_egress *sandbox, const struct destination *to,
                        char address[ADDRESS_TEXT_SIZE], dial_fn *done, void *data);
void dial_cancel(struct dial *dial);
