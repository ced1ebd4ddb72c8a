/* What is done to a sandbox that the service has just started or resumed, before it is used. */
#pragma once

#include "sandbox/remote/remote_sandbox.h"

/*
 * Makes sure of its network, by changing it unless it was `made_with` these rules, and then by
 * reading it back. It notes the sandbox's limits too.
 */
int bootstrap_set_network(struct remote_sandbox *instance, const json_t *rules, bool made_with,
                          struct error *err);
/*
 * For a used one, whose shell and agent may be its code's own by now, before either is started.
 * Gives 1 if it has these rules already. Otherwise it closes the network.
 */
int bootstrap_keep_or_close(struct remote_sandbox *instance, const json_t *rules,
                            struct error *err);
/* Gives the sandbox its link and environment. The agent is uploaded unless it `may_be_there`. */
int bootstrap_start_agent(struct remote_sandbox *instance, bool may_be_there, struct error *err);
