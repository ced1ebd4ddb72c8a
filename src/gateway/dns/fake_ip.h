/* The made-up addresses by which one sandbox knows the names it asked for, from 198.18.0.0/15. */
#pragma once

#include "alcove/net/host.h"

#define FAKE_IP_MAX 4096

/* Starts as zeros. Past FAKE_IP_MAX the oldest name is forgotten, and its address leads nowhere. */
struct fake_ips {
    char **ring;
    uint64_t issued;
};

struct address fake_ip_assign(struct fake_ips *names, const char *name);
/* The name behind the address, or else the address itself. */
struct host fake_ip_find(const struct fake_ips *names, const struct address *address);
void fake_ip_release(struct fake_ips *names);
