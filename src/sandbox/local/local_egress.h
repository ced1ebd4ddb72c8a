/* A local sandbox's network: its sockets wait, unserved, until it is claimed. */
#pragma once

#include "sandbox/local/local_sandbox.h"

/*
 * Makes its programs trust the gateway, unless they do. Every sandbox gets this before any code
 * runs, since a program reads its certificates once, and a host may get rules at any time.
 */
void local_egress_add_trust(struct local_sandbox *instance);
/* Gives the sockets to the gateway, under the requested policy. No code has run yet. */
int local_egress_connect(struct local_sandbox *instance, const struct sandbox_params *params,
                         struct error *err);
void local_egress_release(struct local_sandbox *instance);

/* Operations of driver_ops. */
int local_egress_set_closed(struct sandbox *sandbox, bool closed, struct error *err);
int local_egress_set_network(struct sandbox *sandbox, const json_t *network, struct error *err);
int local_egress_override(struct sandbox *sandbox, const json_t *rules, struct error *err);
int local_egress_set_secrets(struct sandbox *sandbox, const json_t *credentials, struct mask *mask,
                             struct error *err);
uint64_t local_egress_cursor(struct sandbox *sandbox);
void local_egress_notices(struct sandbox *sandbox, uint64_t cursor, sandbox_notice_fn *each,
                          void *data);
