/*
 * Values that a sandbox may use but not see. It has a placeholder for each, and the gateway puts
 * the value into requests to the credential's hosts. They are given as a JSON array of:
 *
 *     name, placeholder, value, hosts
 *     scheme, username    only of an account, which also signs requests that name no login
 */
#pragma once

#include "alcove/base/id.h"
#include "alcove/egress/egress_entry.h"
#include "alcove/mask/mask.h"
#include "alcove/schema/doc.h"

#define CREDENTIAL_PREFIX "alcove_placeholder_"
#define CREDENTIAL_PLACEHOLDER_LENGTH (sizeof(CREDENTIAL_PREFIX) - 1 + ID_LENGTH)

struct credential {
    json_t *doc;
    struct egress_entries hosts;
    struct mask *mask; /* see credential_new_mask() */
};

struct credentials {
    struct credential *items;
    size_t count;
};

json_t *credential_new_placeholder(void);
/* For finding a value in responses. NULL for one so short that chance would spoil downloads. */
struct mask *credential_new_mask(const char *value);

/* The caller releases *set, after a failure too. */
int credential_read_all(const json_t *list, struct credentials *set, struct error *err);
void credential_release_all(struct credentials *set);

bool credential_is_bound(const struct credential *credential, const struct host *host,
                         uint16_t port);
/* Only where an entry names the port, and that is not HTTPS's. */
bool credential_may_go_unencrypted(const struct credential *credential, const struct host *host,
                                   uint16_t port);
bool credential_any_bound(const struct credentials *set, const struct host *host, uint16_t port);
/* Whether one that was bound to the host is no longer there, or is not the same. */
bool credential_any_withdrawn(const struct credentials *old, const struct credentials *set,
                              const struct host *host, uint16_t port);
