/*
 * libcurl 7.88 signs the path and the query as they are given, so there is no query, and no key has
 * a character to escape. It adds no x-amz-content-sha256, but uses ours. And it signs even a header
 * that is listed only to remove it, so its own `Expect` has to stay.
 */
#include "store/s3/s3_request.h"

#include <openssl/x509.h>
#include <stdio.h>
#include <string.h>

#include "alcove/base/clock.h"
#include "alcove/base/id.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/crypto/base64.h"
#include "alcove/crypto/sha256.h"
#include "alcove/crypto/weak_hash.h"

#define SLOWEST_BYTES_PER_MS 64
#define STOPPING_TIMEOUT_MS 1000
#define CONTINUE_WAIT_MS 200L
#define LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"

DEFINE_AUTO(struct curl_slist *, curl_slist_free_all);

struct transfer {
    CURL *curl;
    const struct s3_endpoint *endpoint;
    const struct s3_request *request;
    unsigned char md5[WEAK_HASH_MD5_BYTES];
    size_t received;
    bool too_long;
    char body[2048]; /* the start of any other body than an object's */
    size_t body_length;
    curl_off_t moved;
    int64_t moved_at;
};

static long status_of(CURL *curl)
{
    long status = 0;

    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

static size_t take_body(const char *bytes, size_t unit, size_t count, void *data)
{
    struct transfer *transfer = data;
    const struct s3_request *request = transfer->request;
    size_t length = unit * count, room = sizeof(transfer->body) - 1 - transfer->body_length;

    if (request->received && status_of(transfer->curl) == 200) {
        transfer->too_long = length > request->length - transfer->received;
        if (transfer->too_long)
            return 0;
        memcpy((char *)request->received + transfer->received, bytes, length);
        transfer->received += length;
        return length;
    }
    transfer->too_long = length > room;
    if (transfer->too_long)
        length = room;
    memcpy(transfer->body + transfer->body_length, bytes, length);
    transfer->body_length += length;
    return length;
}

/* libcurl calls this at least once a second. */
static int is_stalled(void *data, curl_off_t to_receive, curl_off_t received, curl_off_t to_send,
                      curl_off_t sent)
{
    struct transfer *transfer = data;
    const struct s3_endpoint *endpoint = transfer->endpoint;
    bool stopping = endpoint->stopping && *endpoint->stopping;
    int64_t now = clock_mono_ms();

    (void)to_receive, (void)to_send;
    if (received + sent != transfer->moved) {
        transfer->moved = received + sent;
        transfer->moved_at = now;
    }
    return now - transfer->moved_at >= (stopping ? STOPPING_TIMEOUT_MS : endpoint->timeout_ms);
}

static struct curl_slist *add_header(struct curl_slist *headers, const char *name,
                                     const char *value)
{
    AUTO_FREE char *line = mem_printf("%s: %s", name, value);
    struct curl_slist *longer = curl_slist_append(headers, line);

    if (!longer)
        abort(); /* as mem.h does */
    return longer;
}

/* Some stores check the one digest, and some the other. */
static struct curl_slist *make_headers(struct transfer *transfer)
{
    const struct s3_request *request = transfer->request;
    AUTO_FREE char *encoded = NULL;
    char of_nothing[S3_SUM_SIZE];
    struct curl_slist *headers;

    if (!request->sent) {
        sha256_hex("", 0, of_nothing, S3_SUM_SIZE);
        return add_header(NULL, "x-amz-content-sha256", of_nothing);
    }
    headers = add_header(NULL, "x-amz-content-sha256", request->sum);
    headers = add_header(headers, "Content-Type", "application/octet-stream");
    /* Where OpenSSL forbids MD5, no ETag will match, and each object is read back. */
    if (!weak_hash_md5(request->sent, request->length, transfer->md5))
        return headers;
    encoded = base64_encode(transfer->md5, WEAK_HASH_MD5_BYTES);
    return add_header(headers, "Content-MD5", encoded);
}

static void set_connection(CURL *curl, const struct s3_endpoint *endpoint)
{
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(curl, CURLOPT_PROXY, ""); /* the environment has no say */
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_QUICK_EXIT, 1L); /* a time-out doesn't wait for the resolver */
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS, (long)endpoint->timeout_ms);
    curl_easy_setopt(curl, CURLOPT_EXPECT_100_TIMEOUT_MS, CONTINUE_WAIT_MS);
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, 256L << 10);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "Alcove");
    curl_easy_setopt(curl, CURLOPT_AWS_SIGV4, endpoint->signing);
    curl_easy_setopt(curl, CURLOPT_USERNAME, endpoint->access_key);
    curl_easy_setopt(curl, CURLOPT_PASSWORD, endpoint->secret_key);
    if (endpoint->ca_pem) {
        struct curl_blob trusted = {(void *)endpoint->ca_pem, strlen(endpoint->ca_pem),
                                    CURL_BLOB_NOCOPY};

        /* It takes the place of the host's bundle, whose authorities are in this folder too. */
        curl_easy_setopt(curl, CURLOPT_CAINFO_BLOB, &trusted);
        curl_easy_setopt(curl, CURLOPT_CAPATH, X509_get_default_cert_dir());
    }
}

static void set_transfer(struct transfer *transfer)
{
    const struct s3_request *request = transfer->request;
    CURL *curl = transfer->curl;

    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request->method);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS,
                     (long)(2 * transfer->endpoint->timeout_ms) +
                         (long)request->length / SLOWEST_BYTES_PER_MS);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, take_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, transfer);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, is_stalled);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, transfer);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    if (request->sent) {
        curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->length);
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request->sent);
    }
}

static enum s3_outcome classify_success(const struct transfer *transfer)
{
    const struct s3_request *request = transfer->request;
    char digest[S3_SUM_SIZE];
    struct curl_header *etag = NULL;

    if (request->sent) {
        id_hex(transfer->md5, WEAK_HASH_MD5_BYTES, digest);
        curl_easy_header(transfer->curl, "ETag", 0, CURLH_HEADER, -1, &etag);
        return etag && strcasestr(etag->value, digest) ? S3_DONE : S3_UNCONFIRMED;
    }
    if (!request->received)
        return S3_DONE;
    if (transfer->too_long || transfer->received != request->length)
        return S3_CORRUPT;
    if (!request->sum)
        return S3_DONE;
    sha256_hex(request->received, request->length, digest, S3_SUM_SIZE);
    return memcmp(digest, request->sum, S3_SUM_LENGTH) == 0 ? S3_DONE : S3_CORRUPT;
}

/* Of what the store says only the code is used, since the rest can quote the request. */
static enum s3_outcome classify_refusal(const struct transfer *transfer, struct s3_reply *reply)
{
    const char *tag = strstr(transfer->body, "<Code>"), *code = tag ? tag + strlen("<Code>") : "";
    size_t length = strspn(code, LETTERS);
    long status = reply->status;

    snprintf(reply->reason, sizeof(reply->reason), "it answered %ld%s%.*s", status,
             length ? " " : "", (int)(length < 64 ? length : 64), code);
    if (status == 404 && text_starts(code, "NoSuchKey<") && !transfer->request->sent)
        return S3_MISSING;
    /* A body that was damaged or held up on its way gets 400. */
    return status >= 500 || status == 408 || status == 409 || status == 429 ||
                   (status == 400 && transfer->request->sent)
               ? S3_FAILED
               : S3_REFUSED;
}

static enum s3_outcome classify(const struct transfer *transfer, CURLcode result,
                                struct s3_reply *reply)
{
    if (result == CURLE_OPERATION_TIMEDOUT || result == CURLE_ABORTED_BY_CALLBACK) {
        TEXT_COPY(reply->reason, "it did not answer in time");
        *reply->detail = '\0';
        return S3_TIMED_OUT;
    }
    if (result != CURLE_OK && !transfer->too_long) {
        TEXT_COPY(reply->reason, curl_easy_strerror(result));
        return result == CURLE_PEER_FAILED_VERIFICATION ? S3_REFUSED : S3_FAILED;
    }
    *reply->detail = '\0';
    reply->status = status_of(transfer->curl);
    return reply->status / 100 == 2 ? classify_success(transfer)
                                    : classify_refusal(transfer, reply);
}

void s3_request_try(CURL *curl, const struct s3_endpoint *endpoint,
                    const struct s3_request *request, struct s3_reply *reply)
{
    struct transfer transfer = {
        .curl = curl, .endpoint = endpoint, .request = request, .moved_at = clock_mono_ms()};
    AUTO(curl_slist_free_all) struct curl_slist *headers = make_headers(&transfer);
    AUTO_FREE char *url = mem_printf("%s/%s", endpoint->base, request->key);

    *reply = (struct s3_reply){0};
    set_connection(curl, endpoint);
    set_transfer(&transfer);
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, reply->detail);
    reply->outcome = classify(&transfer, curl_easy_perform(curl), reply);
    curl_easy_reset(curl);
}
