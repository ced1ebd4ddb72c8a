/* The gateway's own certificate authority, and the authorities that it trusts. */
#pragma once

#include <openssl/types.h>

#include "alcove/base/buf.h"
#include "alcove/net/host.h"

#define CA_PEM_MAX 8192

/* Appends a new authority's private key and certificate, in PEM. */
int ca_generate(struct buf *text, struct error *err);
/*
 * `own_pem` is what that gave, or NULL for an authority that lasts until it is freed. `extra_pem`,
 * which may be NULL, holds the company's own certificates.
 */
struct ca *ca_open(const char *own_pem, const char *extra_pem, struct error *err);
void ca_free(struct ca *ca);

/* PEM. What real servers are verified by: the machine's roots and the extra ones. */
const char *ca_roots(const struct ca *ca);
bool ca_has_extra(const struct ca *ca);
/*
 * A sealed file for guest/init/trust.h. What a sandbox must trust besides its usual roots is the
 * extra ones and the gateway's own.
 */
int ca_trust_file(const struct ca *ca);

/*
 * For the reactor's thread. One end answers the sandbox as the host; the other verifies the host.
 */
SSL *ca_accept(struct ca *ca, const struct host *host, int fd, struct error *err);
SSL *ca_connect(struct ca *ca, const struct host *host, int fd, struct error *err);
/* Why the handshake that just failed on this thread did. */
const char *ca_failure(const SSL *tls);
