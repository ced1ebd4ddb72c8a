/* One try of one request to a store, signed by libcurl. s3.h decides whether to try again. */
#pragma once

#include <curl/curl.h>

#include "alcove/store/s3/s3.h"

struct s3_endpoint {
    char *base;    /* the URL that a key follows */
    char *signing; /* for CURLOPT_AWS_SIGV4 */
    const char *access_key, *secret_key, *ca_pem;
    int64_t timeout_ms;
    const atomic_bool *stopping; /* or NULL */
};

struct s3_request {
    const char *method, *key;
    const void *sent; /* a PUT's */
    void *received;   /* room for a GET's */
    size_t length;
    const char *sum; /* of what is sent, or is expected; or NULL */
};

enum s3_outcome {
    S3_DONE,
    S3_UNCONFIRMED, /* a PUT was accepted, but its ETag doesn't show what the store has */
    S3_MISSING,
    S3_CORRUPT, /* a GET gave other bytes than expected */
    S3_REFUSED, /* another try would fare no better */
    S3_FAILED,
    S3_TIMED_OUT,
};

struct s3_reply {
    enum s3_outcome outcome;
    long status;                  /* 0 if there was none */
    char reason[128];             /* fit for anyone to read */
    char detail[CURL_ERROR_SIZE]; /* for the log; it may name the host */
};

/* `curl` keeps the connection for the next. */
void s3_request_try(CURL *curl, const struct s3_endpoint *endpoint,
                    const struct s3_request *request, struct s3_reply *reply);
