#include "alcove/http/handler/tls.h"

#include <gnutls/x509.h>
#include <microhttpd.h>
#include <stdatomic.h>
#include <string.h>

#include "alcove/base/buf.h"
#include "alcove/base/clock.h"
#include "alcove/base/lock.h"
#include "alcove/base/mem.h"

#define FILE_MAX (1U << 20)

struct tls_identity {
    atomic_uint users;
    gnutls_x509_crt_t *chain;
    unsigned length;
    gnutls_x509_privkey_t key;
    int64_t valid_from_ms, valid_until_ms;
};

/* The process has one, because the library's callback for a certificate takes no context. */
static struct {
    struct lock lock;
    struct tls_identity *identity;
} presented = {.lock = LOCK_INIT(LOCK_TLS_IDENTITY)};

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

static int parse(struct tls_identity *identity, gnutls_datum_t chain, gnutls_datum_t key,
                 struct error *err)
{
    gnutls_x509_crt_t *list;
    unsigned length;
    int fault = gnutls_x509_crt_list_import2(&list, &length, &chain, GNUTLS_X509_FMT_PEM, 0);

    if (fault < 0)
        return error_field(err, "tls.certificate", "tls.certificate is damaged: %s",
                           gnutls_strerror(fault));
    identity->chain = list;
    identity->length = length;
    identity->valid_from_ms = (int64_t)gnutls_x509_crt_get_activation_time(list[0]) * 1000;
    identity->valid_until_ms = (int64_t)gnutls_x509_crt_get_expiration_time(list[0]) * 1000;
    if ((fault = gnutls_x509_privkey_init(&identity->key)) == 0)
        fault = gnutls_x509_privkey_import2(identity->key, &key, GNUTLS_X509_FMT_PEM, NULL, 0);
    if (fault < 0)
        return error_field(err, "tls.key", "tls.key is damaged, or has a passphrase: %s",
                           gnutls_strerror(fault));
    return 0;
}

/* GnuTLS compares a key with a certificate only when it makes credentials of them. */
static int check_match(const struct tls_identity *identity, struct error *err)
{
    gnutls_certificate_credentials_t credentials;
    int fault = gnutls_certificate_allocate_credentials(&credentials);

    if (fault == 0) {
        fault = gnutls_certificate_set_x509_key(credentials, identity->chain, (int)identity->length,
                                                identity->key);
        gnutls_certificate_free_credentials(credentials);
    }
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
    AUTO(tls_release) struct tls_identity *identity = NEW(struct tls_identity);

    identity->users = 1;
    if (read_pem(certificate_file, "tls.certificate", "END CERTIFICATE-----", &chain, err) < 0 ||
        read_pem(key_file, "tls.key", "PRIVATE KEY-----", &key, err) < 0 ||
        parse(identity, as_datum(&chain), as_datum(&key), err) < 0 ||
        check_match(identity, err) < 0)
        return NULL;
    return TAKE(identity);
}

void tls_release(struct tls_identity *identity)
{
    if (!identity || --identity->users)
        return;
    for (unsigned i = 0; i < identity->length; i++)
        gnutls_x509_crt_deinit(identity->chain[i]);
    gnutls_free(identity->chain);
    if (identity->key)
        gnutls_x509_privkey_deinit(identity->key);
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

void tls_present(struct tls_identity *identity)
{
    LOCK(&presented.lock);

    if (identity)
        identity->users++;
    tls_release(presented.identity);
    presented.identity = identity;
}

int tls_give_certificate(gnutls_session_t session, const struct gnutls_cert_retr_st *asked,
                         gnutls_pcert_st **chain, unsigned *length, gnutls_ocsp_data_st **ocsp,
                         unsigned *ocsp_length, gnutls_privkey_t *key, unsigned *flags)
{
    LOCK(&presented.lock);
    const struct tls_identity *identity = presented.identity;
    unsigned count = identity->length;
    gnutls_pcert_st *copies = gnutls_malloc(count * sizeof(*copies));
    gnutls_privkey_t copy = NULL;

    (void)session, (void)asked;
    if (!copies || gnutls_privkey_init(&copy) < 0 ||
        gnutls_privkey_import_x509(copy, identity->key, GNUTLS_PRIVKEY_IMPORT_COPY) < 0 ||
        gnutls_pcert_import_x509_list(copies, identity->chain, &count, GNUTLS_X509_CRT_LIST_SORT) <
            0) {
        if (copy)
            gnutls_privkey_deinit(copy);
        gnutls_free(copies);
        return -1;
    }
    *chain = copies;
    *length = count;
    *ocsp = NULL;
    *ocsp_length = 0;
    *key = copy;
    *flags = GNUTLS_CERT_RETR_DEINIT_ALL;
    return 0;
}
