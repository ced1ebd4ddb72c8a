/* Where one connection goes, and what may be said on it. */
#pragma once

#include "alcove/egress/credential.h"
#include "alcove/egress/egress.h"

#define GATEWAY_FAILED "egress_failed"
/* destination_fail(err, "format", ...): an allowed host could not be reached. Yields -1. */
#define destination_fail(err, ...) error_set(err, ERROR_UPSTREAM, GATEWAY_FAILED, __VA_ARGS__)

struct destination {
    const struct egress *policy;
    struct host host; /* as the sandbox asked for it */
    uint16_t port;
    char label[HOST_LABEL_SIZE];
    /* The sandbox's, which may change while the connection is open; or NULL. */
    const struct credentials *credentials;
    bool inspected; /* it had HTTP rules or credentials, so only HTTP that is read may pass */
    char inspected_because[64]; /* reads on from its name */
    bool encrypted;             /* the gateway has opened its TLS */
    /* Set where a proxy takes the requests themselves: the header lines it needs, if any. */
    const char *proxy_headers;
    struct mask *proxy_login; /* what is secret in those, or NULL */
    struct history *history;  /* of history.h, or NULL */
};

void destination_init(struct destination *to, const struct egress *policy, const struct host *host,
                      uint16_t port);
/* Before the connection's first byte. */
void destination_bind(struct destination *to, const struct credentials *credentials);
/* Whether any are put into its requests now. One that was not inspected at first stays unread. */
bool destination_has_credentials(const struct destination *to);
/* Whether the first bytes of the connection need reading at all. */
bool destination_is_filtered(const struct destination *to);
/* Whether an administrator wrote this very name, so that the program did not choose it. */
bool destination_is_listed_by_name(const struct destination *to);
/* May a TLS server name, a Host header or a request's URL on this connection name this host? */
int destination_check_mention(const struct destination *to, const struct host *host, uint16_t port,
                              struct error *err);
