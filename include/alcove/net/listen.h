/* The API's address and those of its proxies, as the configuration file and --listen give them. */
#pragma once

#include <netdb.h>

#include "alcove/base/error.h"
#include "alcove/base/scope.h"
#include "alcove/net/address.h"

#define LISTEN_ADDRESS_SIZE 64
#define LISTEN_FORM "an address and a port, such as 127.0.0.1:8640 or [::1]:8640"

/* NULL unless it has that form. No name is looked up. */
struct addrinfo *listen_parse(const char *address);
DEFINE_AUTO(struct addrinfo *, freeaddrinfo);

/* Listens on "ADDR:PORT" or "[ADDR]:PORT". Gives the socket, and its address with the real port. */
int listen_open(const char *address, char bound[LISTEN_ADDRESS_SIZE], struct error *err);

/* An address, or a range such as 10.0.0.0/8. */
bool listen_parse_range(const char *text, struct address_range *range);
