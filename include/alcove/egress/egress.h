/* A network policy and its decisions. Nothing here touches the network. */
#pragma once

#include "alcove/egress/egress_entry.h"

#define EGRESS_DENIED "egress_denied"
/* egress_refuse(err, "format", ...): yields -1. */
#define egress_refuse(err, ...) error_set(err, ERROR_FORBIDDEN, EGRESS_DENIED, __VA_ARGS__)

enum egress_default {
    EGRESS_DENY,
    EGRESS_ALLOW_PUBLIC,
    EGRESS_NONE,
};

enum egress_action {
    EGRESS_ACTION_NONE, /* the rule only adds headers */
    EGRESS_ACTION_ALLOW,
    EGRESS_ACTION_DENY,
};

struct egress_header {
    char *name;
    char *value; /* often a credential */
};

struct egress_rule {
    struct egress_entry host;
    enum egress_action action;
    char **methods; /* none for any */
    size_t method_count;
    char *path; /* NULL for any */
    struct egress_header *headers;
    size_t header_count;
};

/* Only `override` changes once it is made, and only on the thread that decides by it. */
struct egress {
    char *field; /* what the administrator knows it as, such as "network" */
    enum egress_default fallback;
    bool wildcards_reach_private;
    struct egress_entries allow;
    struct egress_entries deny;
    struct egress_rule *rules;
    size_t rule_count;
    struct egress_override *override; /* or NULL */
};

/* Where a connection would really go. */
struct egress_target {
    struct address address;
    uint16_t port;
    bool own;         /* the address belongs to the machine that the daemon runs on */
    bool daemon_port; /* the daemon listens on a port of this number */
};

/*
 * Both refuse with EGRESS_DENIED and a detail that names the host and the setting to change.
 *
 * Before any lookup: may this host be asked for? Port 0 means "on any port".
 */
int egress_check_host(const struct egress *policy, const struct host *host, uint16_t port,
                      struct error *err);
/* The whole decision, for one address that `host` is or resolved to. */
int egress_check_target(const struct egress *policy, const struct host *host,
                        const struct egress_target *target, struct error *err);

void egress_free(struct egress *policy);
DEFINE_AUTO(struct egress *, egress_free);
