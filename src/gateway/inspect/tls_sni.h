/* Reads the server name from a TLS handshake that the gateway passes on unopened. */
#pragma once

#include "alcove/base/buf.h"
#include "alcove/net/host.h"

#define HELLO_RECORD_HEADER 5
#define HELLO_RECORD_HANDSHAKE 22
#define HELLO_MAX_SIZE (64 * 1024)
#define HELLO_REPLY_SIZE 43 /* a ServerHello's record, to the end of its random bytes */

enum hello_status {
    HELLO_INCOMPLETE,
    HELLO_MALFORMED,
    HELLO_NAMELESS,
    HELLO_NAMED,
};

/* The size of the record that the bytes begin with, or 0 until it is whole. */
size_t hello_record_size(const uint8_t *bytes, size_t length);
/* Adds one whole record to the ClientHello gathered in `message`. */
enum hello_status hello_add_record(struct buf *message, const uint8_t *record, size_t size,
                                   struct host *name);
/* Whether the server's first bytes ask for a second ClientHello, which may name another host. */
bool hello_is_retry_request(const uint8_t reply[HELLO_REPLY_SIZE]);
