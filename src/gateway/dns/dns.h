/* The little of DNS that dns_server.c speaks: one question in, at most one IPv4 address out. */
#pragma once

#include "alcove/net/host.h"

#define DNS_MAX_MESSAGE 512
#define DNS_TYPE_A 1
#define DNS_TYPE_AAAA 28

enum dns_code {
    DNS_OK = 0,
    DNS_MALFORMED = 1,
    DNS_NO_SUCH_NAME = 3,
    DNS_NOT_IMPLEMENTED = 4,
};

struct dns_query {
    const uint8_t *message;
    size_t echoed;      /* the bytes of it that a reply repeats */
    enum dns_code code; /* the next two are set only with DNS_OK */
    struct host host;
    uint16_t type;
};

/* False for a message that deserves no reply. */
bool dns_parse(const uint8_t *message, size_t length, struct dns_query *query);
/* Gives the reply's length. `address` may be NULL. */
size_t dns_reply(const struct dns_query *query, enum dns_code code, const struct address *address,
                 uint8_t reply[DNS_MAX_MESSAGE]);
