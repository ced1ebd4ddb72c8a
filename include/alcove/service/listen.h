/* The API's address, as the configuration file and --listen give it. */
#pragma once

#include <netdb.h>

#include "alcove/base/scope.h"

#define LISTEN_FORM "an address and a port, such as 127.0.0.1:8640 or [::1]:8640"

/* NULL unless it has that form. No name is looked up. */
struct addrinfo *listen_parse(const char *address);
DEFINE_AUTO(struct addrinfo *, freeaddrinfo);
