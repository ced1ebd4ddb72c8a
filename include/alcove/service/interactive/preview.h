/* Connections through the addresses of preview_address.h, and those of E2B sandboxes. */
#pragma once

#include "alcove/egress/egress.h"
#include "alcove/service/e2b/e2b_token.h"
#include "alcove/service/network/port_connection.h"
#include "alcove/service/network/preview_address.h"
#include "alcove/service/runs/run.h"

/* The conversation whose port has this name, whether or not it may be reached; 0 for none. */
int64_t preview_find_conversation(struct service *service, const struct preview_name *name,
                                  struct error *err);
/* The network policy of the conversation's live sandbox, with that sandbox's own rules. */
struct egress *preview_load_policy(struct service *service, int64_t conversation,
                                   struct error *err);

struct preview {
    struct port_connection connection;
    struct preview_name name;
    struct e2b_token_entry entry;
    int64_t confirmed_at;
};

/*
 * Connects, unless the conversation is protected or may run no code. A name that is forged or
 * withdrawn is not found. `token` is an E2B traffic token, or NULL. End it with
 * port_connection_end().
 */
int preview_begin(struct service *service, const struct preview_name *name, const char *token,
                  struct preview *preview, struct error *err);
/*
 * Whether it may go on. Call it between reading from the sandbox and passing that on: protection
 * counts at once, and all else within a second.
 */
int preview_confirm(struct preview *preview, struct error *err);
