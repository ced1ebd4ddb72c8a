/* The life of one connection from a sandbox to a host that it may ask for. */
#pragma once

#include "gateway/proxy/gateway_state.h"

/* Takes the descriptor. */
void connection_start(struct sandbox_egress *uplink, int fd, const struct host *host,
                      uint16_t port);
/* Resets both ends of each. If the uplink is closed, the notices and the log say so. */
void connection_cut_all(struct sandbox_egress *uplink);
/* After a change of the uplink's policy: moves each to it, and resets those that it refuses. */
void connection_cut_refused(struct sandbox_egress *uplink);
/* Resets those that may be signed in with one of the old credentials that the uplink has lost. */
void connection_cut_withdrawn(struct sandbox_egress *uplink, const struct credentials *old);
