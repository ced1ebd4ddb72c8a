/* The DNS questions and TLS hellos of a sandbox, beside glibc's and OpenSSL's readings of them. */
#include <arpa/nameser.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <strings.h>

#include "fuzz.h"
#include "gateway/dns/dns.h"
#include "gateway/inspect/tls_sni.h"

#define SERVER_NAME_HEAD 5 /* the list's length, the name's type, and its length */

static void require_names(const struct host *host, const char *text, size_t length)
{
    struct host theirs;

    REQUIRE(host_parse(text, length, &theirs) && text_equal(theirs.text, host->text));
}

static void check_dns(struct input input)
{
    struct address address = address_from_v4(0xc0000201);
    uint8_t reply[DNS_MAX_MESSAGE];
    struct dns_query query, again;
    size_t length;
    bool answered;
    ns_msg message;
    ns_rr record;

    if (!dns_parse((const uint8_t *)input.bytes, input.length, &query))
        return;
    answered = query.code == DNS_OK;
    length = dns_reply(&query, query.code, answered ? &address : NULL, reply);
    REQUIRE(query.echoed <= input.length && length <= query.echoed + 16);
    REQUIRE(!dns_parse(reply, length, &again)); /* or two stubs could answer each other for ever */
    REQUIRE(ns_initparse(reply, (int)length, &message) == 0);
    REQUIRE(memcmp(reply, input.bytes, 2) == 0 && ns_msg_count(message, ns_s_an) == answered);
    if (!answered)
        return;
    REQUIRE(ns_parserr(&message, ns_s_qd, 0, &record) == 0 && record.type == query.type);
    REQUIRE(ns_parserr(&message, ns_s_an, 0, &record) == 0 && record.rdlength == 4);
    require_names(&query.host, record.name, strlen(record.name));
}

struct reading {
    enum tls_sni_status status;
    struct host name;
    size_t used;
};

static struct reading read_records(struct input input)
{
    AUTO_BUF struct buf message = BUF_INIT(2 * TLS_SNI_MAX_SIZE);
    struct reading read = {TLS_SNI_INCOMPLETE};

    for (size_t size; read.status == TLS_SNI_INCOMPLETE; read.used += size) {
        const uint8_t *record = (const uint8_t *)input.bytes + read.used;

        size = tls_sni_record_size(record, input.length - read.used);
        if (!size)
            break;
        read.status = tls_sni_add_record(&message, record, size, &read.name);
    }
    return read;
}

static int compare_with_server(SSL *tls, int *alert, void *context)
{
    const struct reading *read = SSL_get_app_data(tls);
    const unsigned char *name;
    size_t length;
    bool named = SSL_client_hello_get0_ext(tls, TLSEXT_TYPE_server_name, &name, &length);

    (void)context;
    REQUIRE(named == (read->status == TLS_SNI_NAMED));
    if (named)
        require_names(&read->name, (const char *)name + SERVER_NAME_HEAD,
                      length - SERVER_NAME_HEAD);
    *alert = SSL_AD_HANDSHAKE_FAILURE;
    return SSL_CLIENT_HELLO_ERROR;
}

/* Of a hello that passes, a server sees the name that was checked, and no other. */
static void check_records(struct input input)
{
    static SSL_CTX *server;
    struct reading read = read_records(input);
    SSL *tls;

    if (read.status != TLS_SNI_NAMED && read.status != TLS_SNI_NAMELESS)
        return;
    if (!server) {
        server = SSL_CTX_new(TLS_server_method());
        SSL_CTX_set_client_hello_cb(server, compare_with_server, NULL);
    }
    tls = SSL_new(server);
    SSL_set_app_data(tls, &read);
    SSL_set_bio(tls, BIO_new_mem_buf(input.bytes, (int)read.used), BIO_new(BIO_s_null()));
    SSL_accept(tls);
    SSL_free(tls);
    ERR_clear_error();
}

static void add_records(struct input message, size_t most, struct buf *records)
{
    while (message.length) {
        struct input piece = fuzz_piece(&message, most);
        uint8_t head[] = {TLS_SNI_RECORD_HANDSHAKE, 3, 1, piece.length >> 8, piece.length & 0xff};

        buf_append(records, head, sizeof(head));
        buf_append(records, piece.bytes, piece.length);
    }
}

/* A size of record, and a hello's body, which gets the right lengths. The size changes nothing. */
static void check_hello(struct input input)
{
    size_t most = (size_t)fuzz_byte(&input) + 1;
    uint8_t head[] = {1, 0, input.length >> 8 & 0xff, input.length & 0xff};
    AUTO_BUF struct buf message = FUZZ_BUF, whole = FUZZ_BUF, split = FUZZ_BUF;
    struct reading at_once, in_pieces;

    buf_append(&message, head, sizeof(head));
    buf_append(&message, input.bytes, input.length);
    add_records((struct input){message.data, message.length}, SSL3_RT_MAX_PLAIN_LENGTH, &whole);
    add_records((struct input){message.data, message.length}, most, &split);
    at_once = read_records((struct input){whole.data, whole.length});
    in_pieces = read_records((struct input){split.data, split.length});
    REQUIRE(at_once.status != TLS_SNI_INCOMPLETE && at_once.status == in_pieces.status);
    REQUIRE(text_equal(at_once.name.text, in_pieces.name.text));
    check_records((struct input){split.data, split.length});
}

const struct fuzz_part fuzz_parts[] = {
    {'d', check_dns}, {'r', check_records}, {'h', check_hello}, {0}};
