#include "alcove/net/address.h"

#include <arpa/inet.h>
#include <netinet/in.h>
#include <string.h>

#include "alcove/base/scope.h"

/* clang-format off */
#define V4(a, b, c, d, bits) {{{[10] = 0xff, 0xff, a, b, c, d}}, 96 + (bits)}
#define V6(bits, ...) {{{__VA_ARGS__}}, bits}
/* clang-format on */

/* The first row that holds an address gives its class. */
static const struct {
    struct address_range range;
    enum address_class class;
} classes[] = {
    {V4(0, 0, 0, 0, 8), ADDRESS_UNUSABLE}, /* Linux connects 0.0.0.0 to the host itself */
    {V4(224, 0, 0, 0, 4), ADDRESS_UNUSABLE},
    {V4(255, 255, 255, 255, 32), ADDRESS_UNUSABLE},
    {V4(127, 0, 0, 0, 8), ADDRESS_LOOPBACK},
    {V4(169, 254, 0, 0, 16), ADDRESS_LINK_LOCAL},
    {V4(100, 100, 100, 200, 32), ADDRESS_LINK_LOCAL}, /* Alibaba Cloud's metadata */
    {V4(168, 63, 129, 16, 32), ADDRESS_LINK_LOCAL},   /* Azure's platform services */
    {V4(192, 0, 0, 192, 32), ADDRESS_LINK_LOCAL},     /* Oracle Cloud's older metadata */
    {V4(10, 0, 0, 0, 8), ADDRESS_PRIVATE},
    {V4(100, 64, 0, 0, 10), ADDRESS_PRIVATE}, /* carrier NAT and overlay networks */
    {V4(172, 16, 0, 0, 12), ADDRESS_PRIVATE},
    {V4(192, 0, 0, 0, 24), ADDRESS_PRIVATE},   /* protocol assignments */
    {V4(192, 88, 99, 0, 24), ADDRESS_PRIVATE}, /* 6to4 relays */
    {V4(192, 168, 0, 0, 16), ADDRESS_PRIVATE},
    {V4(198, 18, 0, 0, 15), ADDRESS_PRIVATE}, /* benchmarking */
    {V4(240, 0, 0, 0, 4), ADDRESS_PRIVATE},   /* reserved, yet used inside some clouds */
    {V4(0, 0, 0, 0, 0), ADDRESS_PUBLIC},

    {V6(128, [15] = 1), ADDRESS_LOOPBACK},
    {V6(96, 0), ADDRESS_UNUSABLE},                /* :: and the IPv4-compatible form */
    {V6(96, [8] = 0xff, 0xff), ADDRESS_UNUSABLE}, /* the IPv4-translated form */
    {V6(8, 0xff), ADDRESS_UNUSABLE},
    {V6(10, 0xfe, 0x80), ADDRESS_LINK_LOCAL},
    {V6(32, 0xfd, 0x00, 0x0e, 0xc2), ADDRESS_LINK_LOCAL}, /* AWS's metadata and DNS */
    {V6(128, 0xfd, 0x20, 0x00, 0xce, [14] = 0x02, 0x54), ADDRESS_LINK_LOCAL}, /* Google's */
    {V6(23, 0x20, 0x01), ADDRESS_PRIVATE}, /* protocol assignments, Teredo among them */
    {V6(3, 0x20), ADDRESS_PUBLIC},
};

static const struct {
    struct address_range range;
    size_t offset; /* of the IPv4 address inside */
} tunnels[] = {
    {V6(96, 0x00, 0x64, 0xff, 0x9b), 12}, /* NAT64; a site's own 64:ff9b:1::/48 stays private */
    {V6(16, 0x20, 0x02), 2},              /* 6to4 */
};

static struct address from_v4_bytes(const void *bytes)
{
    struct address address = {{[10] = 0xff, 0xff}};

    memcpy(address.bytes + ADDRESS_V4_OFFSET, bytes, 4);
    return address;
}

struct address address_from_v4(uint32_t number)
{
    uint32_t wire = htonl(number);

    return from_v4_bytes(&wire);
}

bool address_is_v4(const struct address *address)
{
    return memcmp(address->bytes, address_from_v4(0).bytes, ADDRESS_V4_OFFSET) == 0;
}

uint32_t address_to_v4(const struct address *address)
{
    uint32_t wire;

    memcpy(&wire, address->bytes + ADDRESS_V4_OFFSET, sizeof(wire));
    return ntohl(wire);
}

bool address_equal(const struct address *a, const struct address *b)
{
    return memcmp(a->bytes, b->bytes, sizeof(a->bytes)) == 0;
}

bool address_parse(const char *text, size_t length, struct address *address)
{
    char copy[ADDRESS_TEXT_SIZE] = "";
    struct address parsed;

    if (length >= sizeof(copy) || memchr(text, '\0', length))
        return false;
    memcpy(copy, text, length);
    if (inet_pton(AF_INET, copy, parsed.bytes) == 1)
        *address = from_v4_bytes(parsed.bytes);
    else if (inet_pton(AF_INET6, copy, parsed.bytes) == 1)
        *address = parsed;
    else
        return false;
    return true;
}

char *address_format(const struct address *address, char text[ADDRESS_TEXT_SIZE])
{
    if (address_is_v4(address))
        inet_ntop(AF_INET, address->bytes + ADDRESS_V4_OFFSET, text, ADDRESS_TEXT_SIZE);
    else
        inet_ntop(AF_INET6, address->bytes, text, ADDRESS_TEXT_SIZE);
    return text;
}

bool address_from_socket(const struct sockaddr *socket, struct address *address, uint16_t *port)
{
    const struct sockaddr_in *v4 = (const struct sockaddr_in *)socket;
    const struct sockaddr_in6 *v6 = (const struct sockaddr_in6 *)socket;

    if (socket->sa_family == AF_INET) {
        *address = from_v4_bytes(&v4->sin_addr);
        *port = ntohs(v4->sin_port);
    } else if (socket->sa_family == AF_INET6) {
        memcpy(address->bytes, &v6->sin6_addr, sizeof(address->bytes));
        *port = ntohs(v6->sin6_port);
    } else {
        return false;
    }
    return true;
}

socklen_t address_to_socket(const struct address *address, uint16_t port,
                            struct sockaddr_storage *socket)
{
    struct sockaddr_in v4 = {.sin_family = AF_INET, .sin_port = htons(port)};
    struct sockaddr_in6 v6 = {.sin6_family = AF_INET6, .sin6_port = htons(port)};

    if (address_is_v4(address)) {
        v4.sin_addr.s_addr = htonl(address_to_v4(address));
        memcpy(socket, &v4, sizeof(v4));
        return sizeof(v4);
    }
    memcpy(&v6.sin6_addr, address->bytes, sizeof(address->bytes));
    memcpy(socket, &v6, sizeof(v6));
    return sizeof(v6);
}

struct address address_mask(const struct address *address, unsigned bits)
{
    struct address masked = {0};

    memcpy(masked.bytes, address->bytes, bits / 8);
    if (bits % 8)
        masked.bytes[bits / 8] = address->bytes[bits / 8] & (uint8_t)(0xff00 >> bits % 8);
    return masked;
}

bool address_in_range(const struct address *address, const struct address_range *range)
{
    struct address masked = address_mask(address, range->bits);

    return address_is_v4(address) == address_is_v4(&range->base) &&
           address_equal(&masked, &range->base);
}

struct address address_final(const struct address *address)
{
    for (size_t i = 0; i < COUNT_OF(tunnels); i++)
        if (address_in_range(address, &tunnels[i].range))
            return from_v4_bytes(address->bytes + tunnels[i].offset);
    return *address;
}

enum address_class address_classify(const struct address *address)
{
    struct address final = address_final(address);

    for (size_t i = 0; i < COUNT_OF(classes); i++)
        if (address_in_range(&final, &classes[i].range))
            return classes[i].class;
    return ADDRESS_PRIVATE;
}
