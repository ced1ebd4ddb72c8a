#include "alcove/gateway/inspect/ca.h"

#include <fcntl.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include "alcove/base/fs.h"
#include "alcove/base/id.h"
#include "alcove/base/mem.h"

#define MAX_PEM (8 * 1024 * 1024)
#define AUTHORITY_DAYS (30 * 365)
#define LEAF_DAYS 30

DEFINE_AUTO(BIO *, BIO_free);
DEFINE_AUTO(X509 *, X509_free);
DEFINE_AUTO(X509_EXTENSION *, X509_EXTENSION_free);
DEFINE_AUTO(EVP_PKEY *, EVP_PKEY_free);
DEFINE_AUTO(SSL *, SSL_free);
DEFINE_AUTO(struct ca *, ca_free);

struct ca {
    EVP_PKEY *key;
    X509 *certificate;
    EVP_PKEY *leaf_key; /* one for all hosts; it never leaves this process */
    char *roots;
    bool has_extra;
    int trust_file;
    SSL_CTX *accepting;
    SSL_CTX *connecting;
    bool roots_loaded;
};

struct extension {
    int id;
    const char *value;
};

static const char *last_reason(void)
{
    const char *reason = ERR_reason_error_string(ERR_peek_last_error());

    return reason ? reason : "the connection ended";
}

static int fail(struct error *err, const char *what)
{
    return error_internal(err, "%s: %s", what, last_reason());
}

static bool add_extensions(X509 *certificate, X509 *issuer, const struct extension *list)
{
    X509V3_CTX context = {0};

    X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
    for (; list->id; list++) {
        AUTO(X509_EXTENSION_free)
        X509_EXTENSION *extension = X509V3_EXT_conf_nid(NULL, &context, list->id, list->value);

        if (!extension || !X509_add_ext(certificate, extension, -1))
            return false;
    }
    return true;
}

/* With no issuer, it signs itself. */
static X509 *make_certificate(const char *name, EVP_PKEY *key, int days,
                              const struct extension *extensions, X509 *issuer, EVP_PKEY *signer)
{
    AUTO(X509_free) X509 *made = X509_new();
    uint64_t serial;

    id_random(&serial, sizeof(serial));
    if (!issuer)
        issuer = made;
    if (!made || !X509_set_version(made, X509_VERSION_3) ||
        !ASN1_INTEGER_set_uint64(X509_get_serialNumber(made), serial | 1) ||
        !X509_time_adj_ex(X509_getm_notBefore(made), -2, 0, NULL) ||
        !X509_time_adj_ex(X509_getm_notAfter(made), days, 0, NULL) ||
        !X509_NAME_add_entry_by_txt(X509_get_subject_name(made), "CN", MBSTRING_ASC,
                                    (const unsigned char *)name, -1, -1, 0) ||
        !X509_set_issuer_name(made, X509_get_subject_name(issuer)) || !X509_set_pubkey(made, key) ||
        !add_extensions(made, issuer, extensions) || !X509_sign(made, signer, EVP_sha256()))
        return NULL;
    return TAKE(made);
}

int ca_generate(struct buf *text, struct error *err)
{
    static const struct extension extensions[] = {
        {NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
        {NID_key_usage, "critical,keyCertSign,cRLSign"},
        {NID_subject_key_identifier, "hash"},
        {0},
    };
    AUTO(EVP_PKEY_free) EVP_PKEY *key = EVP_EC_gen("P-256");
    AUTO(BIO_free) BIO *pem = BIO_new(BIO_s_secmem());
    AUTO(X509_free) X509 *certificate = NULL;
    char *bytes;
    long length;

    if (key)
        certificate = make_certificate("Alcove gateway authority", key, AUTHORITY_DAYS, extensions,
                                       NULL, key);
    if (!certificate || !pem || !PEM_write_bio_PrivateKey(pem, key, NULL, NULL, 0, NULL, NULL) ||
        !PEM_write_bio_X509(pem, certificate))
        return fail(err, "make the gateway's certificate authority");
    length = BIO_get_mem_data(pem, &bytes);
    buf_append(text, bytes, (size_t)length);
    return 0;
}

static int read_own(struct ca *ca, const char *own_pem, struct error *err)
{
    AUTO_BUF struct buf generated = {.limit = CA_PEM_MAX, .secret = true};
    AUTO(BIO_free) BIO *pem = NULL;

    if (!own_pem && ca_generate(&generated, err) < 0)
        return -1;
    pem = BIO_new_mem_buf(own_pem ? own_pem : buf_text(&generated), -1);
    ca->key = PEM_read_bio_PrivateKey(pem, NULL, NULL, "");
    ca->certificate = PEM_read_bio_X509(pem, NULL, NULL, "");
    if (!ca->key || !ca->certificate || !X509_check_private_key(ca->certificate, ca->key))
        return fail(err, "read the gateway's certificate authority");
    return 0;
}

static void append_pem(struct buf *text, X509 *certificate)
{
    AUTO(BIO_free) BIO *pem = BIO_new(BIO_s_mem());
    char *bytes;

    if (pem && PEM_write_bio_X509(pem, certificate)) {
        long length = BIO_get_mem_data(pem, &bytes);

        buf_append(text, bytes, (size_t)length);
    }
}

/* Only the certificates are kept: sandboxes get this text, and the file may hold a key too. */
static int append_extra(struct buf *text, const char *extra_pem, struct error *err)
{
    AUTO(BIO_free) BIO *pem = BIO_new_mem_buf(extra_pem, -1);
    X509 *certificate;

    ERR_clear_error();
    while ((certificate = PEM_read_bio_X509(pem, NULL, NULL, ""))) {
        append_pem(text, certificate);
        X509_free(certificate);
    }
    if (!text->length || ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE)
        return error_field(
            err, "gateway.ca_file",
            "gateway.ca_file must hold certificates in PEM form, each beginning with "
            "-----BEGIN CERTIFICATE-----");
    return 0;
}

/* A machine with no roots can still reach the hosts that the extra certificates vouch for. */
static int append_machine_roots(struct buf *text, struct error *err)
{
    const char *chosen = getenv(X509_get_default_cert_file_env());
    AUTO_FD int fd = open(chosen ? chosen : X509_get_default_cert_file(), O_RDONLY | O_CLOEXEC);

    if (fd >= 0 && buf_read_fd(text, fd, err) < 0)
        return error_wrap(err, "read the machine's CA certificates");
    return 0;
}

static int gather_trust(struct ca *ca, const char *extra_pem, struct error *err)
{
    AUTO_BUF struct buf additions = BUF_INIT(MAX_PEM);
    AUTO_BUF struct buf roots = BUF_INIT(MAX_PEM);

    if ((extra_pem && append_extra(&additions, extra_pem, err) < 0) ||
        append_machine_roots(&roots, err) < 0)
        return -1;
    ca->roots = mem_printf("%s\n%s", buf_text(&roots), buf_text(&additions));
    ca->has_extra = extra_pem != NULL;
    append_pem(&additions, ca->certificate);
    buf_append(&additions, "", 1);
    buf_printf(&additions, "%s\n%c", buf_text(&roots), '\0');
    if (additions.overflow)
        return error_internal(err, "the CA certificates take more than %d bytes", MAX_PEM);
    ca->trust_file = fs_sealed("certificates", additions.data, additions.length, err);
    return ca->trust_file < 0 ? -1 : 0;
}

/* No protocol is negotiated on either side, which leaves both at HTTP/1.1. */
static SSL_CTX *make_context(const SSL_METHOD *method)
{
    SSL_CTX *context = SSL_CTX_new(method);

    if (!context)
        return NULL;
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_options(context,
                        SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET | SSL_OP_IGNORE_UNEXPECTED_EOF);
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                                  SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(context, 0);
    return context;
}

struct ca *ca_open(const char *own_pem, const char *extra_pem, struct error *err)
{
    AUTO(ca_free) struct ca *ca = NEW(struct ca);

    ca->trust_file = -1;
    if (read_own(ca, own_pem, err) < 0 || gather_trust(ca, extra_pem, err) < 0)
        return NULL;
    ca->leaf_key = EVP_EC_gen("P-256");
    ca->accepting = make_context(TLS_server_method());
    ca->connecting = make_context(TLS_client_method());
    if (!ca->leaf_key || !ca->accepting || !ca->connecting) {
        fail(err, "set up TLS");
        return NULL;
    }
    SSL_CTX_set_verify(ca->connecting, SSL_VERIFY_PEER, NULL);
    return TAKE(ca);
}

void ca_free(struct ca *ca)
{
    if (!ca)
        return;
    SSL_CTX_free(ca->accepting);
    SSL_CTX_free(ca->connecting);
    EVP_PKEY_free(ca->leaf_key);
    EVP_PKEY_free(ca->key);
    X509_free(ca->certificate);
    free(ca->roots);
    scope_close(&ca->trust_file);
    free(ca);
}

const char *ca_roots(const struct ca *ca)
{
    return ca->roots;
}

bool ca_has_extra(const struct ca *ca)
{
    return ca->has_extra;
}

int ca_trust_file(const struct ca *ca)
{
    return ca->trust_file;
}

SSL *ca_accept(struct ca *ca, const struct host *host, int fd, struct error *err)
{
    AUTO_FREE char *name = mem_printf("%s:%s", host->is_address ? "IP" : "DNS", host->text);
    const struct extension extensions[] = {
        {NID_subject_alt_name, name},
        {NID_basic_constraints, "critical,CA:FALSE"},
        {NID_key_usage, "critical,digitalSignature"},
        {NID_ext_key_usage, "serverAuth"},
        {NID_authority_key_identifier, "keyid"},
        {0},
    };
    AUTO(X509_free)
    X509 *leaf = make_certificate("Alcove gateway", ca->leaf_key, LEAF_DAYS, extensions,
                                  ca->certificate, ca->key);
    AUTO(SSL_free) SSL *tls = SSL_new(ca->accepting);

    if (!leaf || !tls || !SSL_use_cert_and_key(tls, leaf, ca->leaf_key, NULL, 1) ||
        !SSL_set_fd(tls, fd)) {
        fail(err, "make a certificate");
        return NULL;
    }
    SSL_set_accept_state(tls);
    return TAKE(tls);
}

/* Put off until needed, since it would be most of the daemon's start-up time. */
static void load_roots(struct ca *ca)
{
    AUTO(BIO_free) BIO *pem = BIO_new_mem_buf(ca->roots, -1);
    X509 *root;

    while ((root = PEM_read_bio_X509_AUX(pem, NULL, NULL, ""))) {
        X509_STORE_add_cert(SSL_CTX_get_cert_store(ca->connecting), root);
        X509_free(root);
    }
    ca->roots_loaded = true;
}

SSL *ca_connect(struct ca *ca, const struct host *host, int fd, struct error *err)
{
    AUTO(SSL_free) SSL *tls = SSL_new(ca->connecting);

    if (!ca->roots_loaded)
        load_roots(ca);
    /* SSL_set1_host takes an address too. */
    if (!tls || !SSL_set1_host(tls, host->text) || !SSL_set_fd(tls, fd) ||
        (!host->is_address && !SSL_set_tlsext_host_name(tls, host->text))) {
        fail(err, "set up TLS");
        return NULL;
    }
    SSL_set_hostflags(tls, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    SSL_set_connect_state(tls);
    return TAKE(tls);
}

const char *ca_failure(const SSL *tls)
{
    long result = SSL_get_verify_result(tls);

    return result == X509_V_OK ? last_reason() : X509_verify_cert_error_string(result);
}
