/* Reads the server name from a TLS handshake that the gateway passes on unopened. */
#pragma once

#include "alcove/base/buf.h"
#include "alcove/net/host.h"

#define TLS_SNI_RECORD_HEADER 5
#define TLS_SNI_RECORD_HANDSHAKE 22
#define TLS_SNI_MAX_SIZE (64 * 1024)
#define TLS_SNI_REPLY_SIZE 43 /* a ServerHello's record, to the end of its random bytes */

enum tls_sni_status {
    TLS_SNI_INCOMPLETE,
    TLS_SNI_MALFORMED,
    TLS_SNI_NAMELESS,
    TLS_SNI_NAMED,
};

/* The size of the record that the bytes begin with, or 0 until it is whole. */
size_t tls_sni_record_size(const uint8_t *bytes, size_t length);
/* Adds one whole record to the ClientHello gathered in `message`. */
enum tls_sni_status tls_sni_add_record(struct buf *message, const uint8_t *record, size_t size,
                                       struct host *name);
/* Whether the server's first bytes ask for a second ClientHello, which may name another host. */
bool tls_sni_is_retry_request(const uint8_t reply[TLS_SNI_REPLY_SIZE]);
