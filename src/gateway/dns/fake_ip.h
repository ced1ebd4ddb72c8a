/* The made-up addresses by which one sandbox knows the names it asked for, from 198.18.0.0/15. */
#pragma once

#include "alcove/net/host.h"

#define NAMES_MAX 4096

/* Starts as zeros. Past NAMES_MAX the oldest name is forgotten, and its address leads nowhere. */
struct names {
    char **ring;
    uint64_t issued;
};

struct address names_assign(struct names *names, const char *name);
/* The name behind the address, or else the address itself. */
struct host names_find(const struct names *names, const struct address *address);
void names_release(struct names *names);
