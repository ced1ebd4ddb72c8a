/*
 * One sandbox's own network rules, on top of its configuration's. They can only refuse: what is in
 * `deny`, or everything if it is `closed`, unless that is in `allow`. As JSON they have those three
 * members, the lists being of entries.
 */
#pragma once

#include "alcove/egress/egress_entry.h"
#include "alcove/schema/doc.h"

struct egress_override {
    bool closed;
    struct egress_entries allow, deny;
};

bool egress_override_has_effect(const json_t *rules);
struct egress_override *egress_override_read(const json_t *rules, struct error *err);
void egress_override_free(struct egress_override *override);
DEFINE_AUTO(struct egress_override *, egress_override_free);

/*
 * Refuses with EGRESS_DENIED. `override` may be NULL, and so may `address`, before the lookup.
 * Where all is denied, a name must be allowed as a name, so that no other is looked up.
 */
int egress_override_check(const struct egress_override *override, const struct host *host,
                          const struct address *address, uint16_t port, struct error *err);
