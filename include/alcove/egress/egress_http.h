/* The HTTP rules of a network policy. */
#pragma once

#include "alcove/egress/egress.h"

#define EGRESS_HTTP_MAX_ADDED 64

struct egress_request {
    const struct host *host;
    uint16_t port;
    bool encrypted;
    const char *method;
    const char *path; /* as it was sent, with or without the query */
    bool has_body;
    bool upgrades; /* the connection is to carry another protocol afterwards */
};

/* Headers that replace the request's own of the same name. They point into the policy. */
struct egress_added {
    const struct egress_header *items[EGRESS_HTTP_MAX_ADDED];
    size_t count;
};

/* Whether this is where the package index allows only downloads (egress_index.h). */
bool egress_http_only_downloads(const struct egress *policy, const struct host *host,
                                uint16_t port);
/* Whether that holds or any rule names the host, so that each of its requests must be read. */
bool egress_http_inspects(const struct egress *policy, const struct host *host, uint16_t port);

/*
 * The first matching rule that has an action decides. With no such rule the request is refused if
 * the host has any allow rule. An allowed request gets the headers of every matching rule.
 * The package index takes another method than GET or HEAD only if the rule that decides names it.
 */
int egress_http_check(const struct egress *policy, const struct egress_request *request,
                      struct egress_added *added, struct error *err);

/* Whether a rule's path is one that a request could match. */
bool egress_http_valid_path(const char *path);
/* Whether the bytes are an HTTP token, as a method and a header's name must be. */
bool egress_http_is_token(const char *text, size_t length);
