/*
 * A sandbox's network: loopback, and two sockets through which the gateway sees all else. The
 * namespace has no other device, so nothing that goes wrong here can open a way out.
 */
#pragma once

#include "alcove/base/error.h"

struct network_sockets {
    int listener; /* TCP port 53: DNS, and every connection to an address beyond loopback */
    int resolver; /* UDP, 127.0.0.53:53 */
    /*
     * Of no further use, but closing it waits for the kernel to tidy up after the rules. Close it
     * where nobody is waiting, and never let it into the sandbox.
     */
    int control;
};

/* The caller is inside a new network namespace, with CAP_NET_ADMIN over it. */
int network_set_up(struct network_sockets *sockets, struct error *err);
