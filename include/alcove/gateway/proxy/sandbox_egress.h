/* One sandbox's way out. These may be called from any thread but the gateway's own. */
#pragma once

#include "alcove/gateway/proxy/gateway.h"
#include "alcove/gateway/rules/denials.h"
#include "alcove/mask/mask.h"

/* What root/isolation/network.h made. */
struct sandbox_egress_sockets {
    int listener;
    int resolver;
};

/* Takes the sockets and the policy, even if it fails. `owner` is for the log. */
struct sandbox_egress *sandbox_egress_attach(struct gateway *gateway,
                                             struct sandbox_egress_sockets sockets,
                                             struct egress *policy, int64_t owner, bool closed,
                                             struct error *err);
/* Resets every connection. No other call on it may be running. */
void sandbox_egress_detach(struct sandbox_egress *sandbox);

/* Once closing returns, no connection is open and not one more byte or query leaves. */
void sandbox_egress_set_closed(struct sandbox_egress *sandbox, bool closed);
/* Each takes over its part, keeps the other, and resets the connections that the two refuse. */
void sandbox_egress_set_policy(struct sandbox_egress *sandbox, struct egress *policy);
void sandbox_egress_set_override(struct sandbox_egress *sandbox, struct egress_override *override);

/*
 * Replaces the credentials (egress/credential.h), and the mask for the log. Once it returns, no
 * connection is open that one which is gone could have signed in. If it fails, there are none.
 */
int sandbox_egress_set_secrets(struct sandbox_egress *sandbox, const json_t *credentials,
                               struct mask *mask, struct error *err);

/* A run takes a cursor as it starts, and at its end reads what was refused or failed since. */
uint64_t sandbox_egress_cursor(struct sandbox_egress *sandbox);
void sandbox_egress_read_denials(struct sandbox_egress *sandbox, uint64_t cursor, denials_fn *each,
                                 void *data);
