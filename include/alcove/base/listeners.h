/* The TCP ports that can be reached on loopback, gathered from a list of listening sockets. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>

union listeners_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

/* It starts as zeros, but for `wanted`. */
struct listeners {
    uint64_t ports[(UINT16_MAX + 1) / 64];
    uint16_t wanted;
    union listeners_address found; /* of the wanted port; its family is 0 if there is none */
};

/* `bound` is an address of that family. One that loopback does not reach is left out. */
void listeners_add(struct listeners *listeners, int family, const uint32_t bound[4], uint16_t port);
/* `ports` is such a set as a `struct listeners` has. */
bool listeners_has(const uint64_t *ports, uint16_t port);
/* Connects a socket, which does not block, to `found`. */
bool listeners_connect(const struct listeners *listeners, int socket, int timeout_ms);
