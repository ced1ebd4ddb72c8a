#include "alcove/http/tls.h"

#include <gnutls/x509.h>
#include <microhttpd.h>
#include <stdatomic.h>
#include <string.h>

#include "alcove/base/buf.h"
#include "alcove/base/clock.h"
#include "alcove/base/mem.h"

#define FILE_MAX (1U << 20)

struct tls_identity {
    atomic_uint users;
    gnutls_certificate_credentials_t credentials;
    int64_t valid_from_ms, valid_until_ms;
};

struct pair {
    gnutls_x509_crt_t *chain;
    unsigned length;
    gnutls_x509_privkey_t key;
};

static size_t count(const char *text, const char *part)
{
    size_t found = 0;

    for (; (text = strstr(text, part)); text++)
        found++;
    return found;
}

static int read_pem(int file, const char *option, const char *mark, struct buf *text,
                    struct error *err)
{
    if (buf_read_fd(text, file, err) < 0)
        return error_wrap(err, "%s", option);
    if (!strstr(buf_text(text), mark))
        return error_field(err, option, "%s is not PEM, or lacks a line that ends with %s", option,
                           mark);
    if (count(buf_text(text), "-----BEGIN ") != count(buf_text(text), "-----END "))
        return error_field(err, option, "%s is cut short", option);
    return 0;
}

static gnutls_datum_t as_datum(const struct buf *text)
{
    return (gnutls_datum_t){(unsigned char *)text->data, (unsigned)text->length};
}

static int parse(struct pair *pair, gnutls_datum_t chain, gnutls_datum_t key, struct error *err)
{
    int fault =
        gnutls_x509_crt_list_import2(&pair->chain, &pair->length, &chain, GNUTLS_X509_FMT_PEM, 0);

    if (fault < 0) {
        *pair = (struct pair){0};
        return error_field(err, "tls.certificate", "tls.certificate is damaged: %s",
                           gnutls_strerror(fault));
    }
    if ((fault = gnutls_x509_privkey_init(&pair->key)) == 0)
        fault = gnutls_x509_privkey_import2(pair->key, &key, GNUTLS_X509_FMT_PEM, NULL, 0);
    if (fault < 0)
        return error_field(err, "tls.key", "tls.key is damaged, or has a passphrase: %s",
                           gnutls_strerror(fault));
    return 0;
}

static void release_pair(struct pair *pair)
{
    for (unsigned i = 0; i < pair->length; i++)
        gnutls_x509_crt_deinit(pair->chain[i]);
    gnutls_free(pair->chain);
    if (pair->key)
        gnutls_x509_privkey_deinit(pair->key);
}

static int combine(struct tls_identity *identity, gnutls_datum_t chain, gnutls_datum_t key,
                   struct error *err)
{
    __attribute__((cleanup(release_pair))) struct pair pair = {0};
    int fault;

    if (parse(&pair, chain, key, err) < 0)
        return -1;
    identity->valid_from_ms = (int64_t)gnutls_x509_crt_get_activation_time(pair.chain[0]) * 1000;
    identity->valid_until_ms = (int64_t)gnutls_x509_crt_get_expiration_time(pair.chain[0]) * 1000;
    if ((fault = gnutls_certificate_allocate_credentials(&identity->credentials)) == 0)
        fault = gnutls_certificate_set_x509_key(identity->credentials, pair.chain, (int)pair.length,
                                                pair.key);
    if (fault == GNUTLS_E_CERTIFICATE_KEY_MISMATCH)
        return error_field(err, "tls.key",
                           "tls.key is not the key of the first certificate in tls.certificate");
    if (fault < 0)
        return error_field(err, "tls", "tls.certificate can't be used: %s", gnutls_strerror(fault));
    return 0;
}

struct tls_identity *tls_read(int certificate_file, int key_file, struct error *err)
{
    /* One file may hold both. */
    AUTO_BUF struct buf chain = {.limit = FILE_MAX, .secret = true};
    AUTO_BUF struct buf key = {.limit = FILE_MAX, .secret = true};
    AUTO(tls_release) struct tls_identity *identity = tls_share(NEW(struct tls_identity));

    if (read_pem(certificate_file, "tls.certificate", "END CERTIFICATE-----", &chain, err) < 0 ||
        read_pem(key_file, "tls.key", "PRIVATE KEY-----", &key, err) < 0 ||
        combine(identity, as_datum(&chain), as_datum(&key), err) < 0)
        return NULL;
    return TAKE(identity);
}

struct tls_identity *tls_share(struct tls_identity *identity)
{
    identity->users++;
    return identity;
}

void tls_release(struct tls_identity *identity)
{
    if (!identity || --identity->users)
        return;
    if (identity->credentials)
        gnutls_certificate_free_credentials(identity->credentials);
    free(identity);
}

int tls_check_dates(const struct tls_identity *identity, struct error *err)
{
    char when[CLOCK_TEXT_SIZE];

    if (clock_wall_ms() > identity->valid_until_ms)
        return error_field(err, "tls.certificate", "tls.certificate expired at %s",
                           clock_format(identity->valid_until_ms, when));
    if (clock_wall_ms() < identity->valid_from_ms)
        return error_field(err, "tls.certificate", "tls.certificate is not valid before %s",
                           clock_format(identity->valid_from_ms, when));
    return 0;
}

int64_t tls_expiry_ms(const struct tls_identity *identity)
{
    return identity->valid_until_ms;
}

gnutls_session_t tls_session_of(struct MHD_Connection *connection)
{
    const union MHD_ConnectionInfo *info =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_GNUTLS_SESSION);

    return info ? info->tls_session : NULL;
}

void tls_present(const struct tls_identity *identity, gnutls_session_t session)
{
    gnutls_credentials_set(session, GNUTLS_CRD_CERTIFICATE, identity->credentials);
}
