/*
 * Previews: each port of each conversation has the host name PORT-LABEL.DOMAIN, and whoever knows
 * that may connect. The label is the conversation and the port, encrypted with a key outside the
 * database. So nothing is stored, and one address tells nothing about another.
 */
#pragma once

#include "alcove/egress/egress.h"
#include "alcove/service/e2b/e2b_token.h"
#include "alcove/service/network/port_connection.h"
#include "alcove/service/runs/run.h"

struct preview_name {
    uint16_t port;
    char label[ID_SIZE];
};

extern const struct field preview_address_fields[];

/* DOMAIN, with the port at which people reach the daemon if that must be given. Caller frees it. */
char *preview_address_authority(const struct service *service);
/* "http" or "https", as people reach the daemon. */
const char *preview_scheme(const struct service *service);

/* A list of preview_address_fields, without waking the sandbox. Empty while they would be refused.
 */
json_t *preview_address_list(struct service *service, int64_t conversation, struct error *err);
/* Sets a run's `ports` to what listens now. */
void preview_address_note_ports(struct run *run);

/* Whether a Host header has the form of a preview's. */
bool preview_address_parse(const struct service *service, const char *authority,
                           struct preview_name *name);
/* The conversation whose port has this name, whether or not it may be reached; 0 for none. */
int64_t preview_find_conversation(struct service *service, const struct preview_name *name,
                                  struct error *err);
/* The network policy of the conversation's live sandbox, with that sandbox's own rules. */
struct egress *preview_load_policy(struct service *service, int64_t conversation,
                                   struct error *err);

struct preview {
    struct port_connection visit;
    struct preview_name name;
    struct e2b_token_entry entry;
    int64_t confirmed_at;
};

/*
 * Connects, unless the conversation is protected or may run no code. A name that is forged or
 * withdrawn is not found. `token` is a rental's traffic token, or NULL. End it with
 * port_connection_end().
 */
int preview_begin(struct service *service, const struct preview_name *name, const char *token,
                  struct preview *preview, struct error *err);
/*
 * Whether it may go on. Call it between reading from the sandbox and passing that on: protection
 * counts at once, and all else within a second.
 */
int preview_confirm(struct preview *preview, struct error *err);
