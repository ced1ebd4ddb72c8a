/* TLS on the API's port. It is GnuTLS's, since that is what libmicrohttpd speaks. */
#pragma once

#include <gnutls/abstract.h>
#include <stdint.h>

#include "alcove/base/error.h"
#include "alcove/base/scope.h"

/* TLS 1.2 and 1.3, with forward secrecy and authenticated encryption only. */
#define TLS_PRIORITIES "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2:-RSA:-MAC-ALL:+AEAD"

/* A certificate with its chain and its key. */
struct tls_identity;
struct MHD_Connection;

/* Reads two files of PEM, and fails unless they belong together. */
struct tls_identity *tls_read(int certificate_file, int key_file, struct error *err);
void tls_release(struct tls_identity *identity);
DEFINE_AUTO(struct tls_identity *, tls_release);

/* Fails if the certificate has expired, or is not valid yet. */
int tls_check_dates(const struct tls_identity *identity, struct error *err);
int64_t tls_expiry_ms(const struct tls_identity *identity);

/* NULL on a plain connection. */
gnutls_session_t tls_session_of(struct MHD_Connection *connection);
/* From now on, handshakes show this one, which stays the caller's too. NULL once all have ended. */
void tls_present(struct tls_identity *identity);
/* For the HTTP library. Each handshake gets a copy. */
gnutls_certificate_retrieve_function3 tls_give_certificate;
