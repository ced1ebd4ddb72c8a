/* The life of one connection from a sandbox to a host that it may ask for. */
#pragma once

#include "gateway/proxy/gateway_state.h"

/* Takes the descriptor. */
void connection_start(struct sandbox_egress *sandbox, int fd, const struct host *host,
                      uint16_t port);
/* Resets both ends of each. If the network is closed, the notices and the log say so. */
void connection_reset_all(struct sandbox_egress *sandbox);
/* After a change of the sandbox's policy: moves each to it, and resets those that it refuses. */
void connection_reset_refused(struct sandbox_egress *sandbox);
/* Resets those that may be signed in with one of the old credentials that the sandbox has lost. */
void connection_reset_withdrawn(struct sandbox_egress *sandbox, const struct credentials *old);
