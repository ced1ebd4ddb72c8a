/* Downloads by the daemon itself, checked against a network policy at each redirect. */
#pragma once

#include "alcove/gateway/fetch/fetch_name.h"
#include "alcove/gateway/proxy/gateway.h"

struct fetch_params {
    const char *url;
    const struct egress *policy;
    /* NULL, or one that must allow each request too. Where both add a header, `policy` wins. */
    const struct egress *second_policy;
    /* Makes it a POST, which follows no redirect, and succeeds with an answer of any status. */
    const char *json;
    const char *bearer; /* of a POST; may be NULL or empty */
    int fd;             /* gets the body; after a failure it may hold a part */
    uint64_t max_bytes;
    int64_t timeout_ms;
    int64_t owner;           /* for the log */
    const struct mask *mask; /* likewise; may be NULL */
    /* Cancels by failing. Called before each request and 20 times a second; may be NULL. */
    int (*check)(void *data, struct error *err);
    /*
     * Puts the policies that are in force into these parameters, and may free those that it had.
     * Called before each request and 4 times a second; may be NULL.
     */
    int (*renew)(void *data, struct error *err);
    void *data;
};

struct fetch_result {
    int status;            /* of the last answer, also after a failure; 0 if there was none */
    int64_t retry_after_s; /* of a POST's answer; -1 if it has none */
    uint64_t size;
    char name[FETCH_NAME_SIZE];
};

/*
 * Blocks. A bad URL is an error in the field `url`; the other codes are EGRESS_DENIED,
 * GATEWAY_FAILED and "too_large". No error quotes more of a URL than its host and
 * path.
 */
int fetch_download(struct gateway *gateway, const struct fetch_params *params,
                   struct fetch_result *result, struct error *err);

/* Fails, and logs it, as fetch_download() would for the URL's own host and path. It never blocks.
 */
int fetch_check_url(struct gateway *gateway, const struct fetch_params *params, struct error *err);
