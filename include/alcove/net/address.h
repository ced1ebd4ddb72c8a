/* IP addresses: strict parsing, ranges, and what kind of place an address is. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/socket.h>

#define ADDRESS_TEXT_SIZE 46
#define ADDRESS_BITS 128
#define ADDRESS_V4_OFFSET 12 /* bytes before the IPv4 part */

/* IPv4 is held in its mapped form, so that ::ffff:10.0.0.1 and 10.0.0.1 are one address. */
struct address {
    uint8_t bytes[16];
};

struct address_range {
    struct address base;
    unsigned bits; /* of all 128, for IPv4 too */
};

enum address_class {
    ADDRESS_PUBLIC,
    ADDRESS_PRIVATE,
    ADDRESS_LINK_LOCAL, /* with the clouds' metadata services, wherever they sit */
    ADDRESS_LOOPBACK,
    ADDRESS_UNUSABLE, /* unspecified, multicast, broadcast */
};

/* Only dotted decimal without leading zeros, or IPv6 without brackets or a zone. */
bool address_parse(const char *text, size_t length, struct address *address);
/* Returns `text`. */
char *address_format(const struct address *address, char text[ADDRESS_TEXT_SIZE]);

struct address address_from_v4(uint32_t number);
bool address_is_v4(const struct address *address);
uint32_t address_to_v4(const struct address *address);
bool address_equal(const struct address *a, const struct address *b);

bool address_from_socket(const struct sockaddr *socket, struct address *address, uint16_t *port);
socklen_t address_to_socket(const struct address *address, uint16_t port,
                            struct sockaddr_storage *socket);

/* The IPv4 address that a NAT64 or 6to4 address leads to. Any other address is its own end. */
struct address address_final(const struct address *address);
/* The class of the final address. The documentation ranges count as public. */
enum address_class address_classify(const struct address *address);

/* Clears all but the first `bits` bits. */
struct address address_mask(const struct address *address, unsigned bits);
/* An IPv6 range holds no IPv4 address, not even ::/0. */
bool address_in_range(const struct address *address, const struct address_range *range);
