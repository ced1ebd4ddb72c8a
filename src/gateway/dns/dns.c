#include "gateway/dns/dns.h"

#include <string.h>

#define HEADER_SIZE 12
#define FLAG_REPLY 0x80
#define FLAG_OPCODE 0x78
#define FLAG_RECURSION_DESIRED 0x01
#define FLAG_RECURSION_AVAILABLE 0x80
#define MAX_LABEL 63
#define CLASS_IN 1
#define TTL_S 60

static uint16_t read_u16(const uint8_t *bytes)
{
    return (uint16_t)(bytes[0] << 8 | bytes[1]);
}

static enum dns_code parse_question(const uint8_t *message, size_t length, struct dns_query *query)
{
    char name[HOST_NAME_SIZE];
    size_t used = 0;
    size_t at = HEADER_SIZE;
    bool dot_in_label = false;

    /* A first name has nothing to point back to, so a compressed label is just too long. */
    for (size_t label; at < length && (label = message[at]); at += 1 + label) {
        if (label > MAX_LABEL || at + 1 + label > length || used + label + 1 > sizeof(name))
            return DNS_MALFORMED;
        dot_in_label |= memchr(message + at + 1, '.', label) != NULL;
        memcpy(name + used, message + at + 1, label);
        used += label;
        name[used++] = '.';
    }
    if (at + 5 > length)
        return DNS_MALFORMED;
    query->echoed = at + 5;
    query->type = read_u16(message + at + 1);
    if (read_u16(message + at + 3) != CLASS_IN)
        return DNS_NOT_IMPLEMENTED;
    if (dot_in_label || !host_parse(name, used, &query->host))
        return DNS_NO_SUCH_NAME;
    return DNS_OK;
}

bool dns_parse(const uint8_t *message, size_t length, struct dns_query *query)
{
    if (length < HEADER_SIZE || message[2] & FLAG_REPLY)
        return false;
    *query = (struct dns_query){.message = message, .echoed = HEADER_SIZE};
    if (message[2] & FLAG_OPCODE)
        query->code = DNS_NOT_IMPLEMENTED;
    else if (read_u16(message + 4) != 1)
        query->code = DNS_MALFORMED;
    else
        query->code = parse_question(message, length, query);
    return true;
}

size_t dns_reply(const struct dns_query *query, enum dns_code code, const struct address *address,
                 uint8_t reply[DNS_MAX_MESSAGE])
{
    /* A pointer to the question's name, the type, the class, the lifetime, the data's length. */
    static const uint8_t record[] = {0xc0, HEADER_SIZE, 0, DNS_TYPE_A, 0, CLASS_IN,
                                     0,    0,           0, TTL_S,      0, 4};
    size_t length = query->echoed;

    memcpy(reply, query->message, length);
    memset(reply + 4, 0, HEADER_SIZE - 4);
    reply[2] = FLAG_REPLY | (reply[2] & (FLAG_OPCODE | FLAG_RECURSION_DESIRED));
    reply[3] = (uint8_t)(FLAG_RECURSION_AVAILABLE | code);
    reply[5] = length > HEADER_SIZE; /* the number of questions */
    if (!address)
        return length;
    reply[7] = 1; /* the number of answers */
    memcpy(reply + length, record, sizeof(record));
    memcpy(reply + length + sizeof(record), address->bytes + ADDRESS_V4_OFFSET, 4);
    return length + sizeof(record) + 4;
}
