/* A sandbox's DNS server. It answers from the policy alone, and never asks anyone. */
#pragma once

#include "gateway/proxy/gateway_state.h"

/* Answers some of the waiting datagrams. True if there may be more. */
bool dns_server_answer_datagrams(struct sandbox_egress *sandbox);
/* Serves a TCP client, and takes its descriptor. */
void dns_server_serve(struct sandbox_egress *sandbox, int fd);
void dns_server_reset_all(struct sandbox_egress *sandbox);
