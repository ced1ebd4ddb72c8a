/* A sandbox's DNS server. It answers from the policy alone, and never asks anyone. */
#pragma once

#include "gateway/proxy/state.h"

/* Answers some of the waiting datagrams. True if there may be more. */
bool stub_answer_datagrams(struct uplink *uplink);
/* Serves a TCP client, and takes its descriptor. */
void stub_serve(struct uplink *uplink, int fd);
void stub_cut_all(struct uplink *uplink);
