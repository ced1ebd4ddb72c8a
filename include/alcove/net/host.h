/* A host as a program names it. It is parsed once, strictly, and only the result is compared. */
#pragma once

#include "alcove/net/address.h"

#define HTTP_PORT 80
#define HTTPS_PORT 443
#define HOST_NAME_SIZE 254
#define HOST_LABEL_SIZE (HOST_NAME_SIZE + sizeof("[]:65535"))

struct host {
    char text[HOST_NAME_SIZE]; /* lower-case ASCII with no final dot, or the address */
    bool is_address;
    struct address address;
};

/* A name or an address. What a resolver might read as a number (0x7f.1) is neither. */
bool host_parse(const char *text, size_t length, struct host *host);
/* The same for what a person typed, which may be an international name. */
bool host_parse_typed(const char *text, struct host *host);
/* HOST or HOST:PORT, with IPv6 in brackets. The port is 0 where none is given. */
bool host_parse_authority(const char *text, size_t length, struct host *host, uint16_t *port);
/* 1 to 65535, in decimal. */
bool host_parse_port(const char *text, size_t length, uint16_t *port);
struct host host_from_address(const struct address *address);

/* The authority again, without the port if that is 0. Returns `label`. */
char *host_label(const struct host *host, uint16_t port, char label[HOST_LABEL_SIZE]);
/* Whether `name` has one or more whole labels before `parent`. */
bool host_is_below(const char *name, const char *parent);
bool host_is_localhost(const char *name);
