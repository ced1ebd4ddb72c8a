#include "alcove/egress/egress_override.h"

#include "alcove/base/mem.h"
#include "alcove/egress/egress_fields.h"

bool egress_override_has_effect(const json_t *rules)
{
    return doc_bool(rules, "closed") || json_array_size(doc_get(rules, "deny"));
}

struct egress_override *egress_override_read(const json_t *rules, struct error *err)
{
    AUTO(egress_override_free) struct egress_override *override = NEW(struct egress_override);
    const json_t *deny = doc_get(rules, "deny");

    /* People write this for "everything", which IPv6 must be no way around. */
    override->closed = doc_bool(rules, "closed") || doc_contains(deny, "0.0.0.0/0");
    if (egress_fields_read_entries(doc_get(rules, "allow"), &override->allow, err) < 0 ||
        egress_fields_read_entries(deny, &override->deny, err) < 0)
        return NULL;
    return TAKE(override);
}

void egress_override_free(struct egress_override *override)
{
    if (!override)
        return;
    egress_entry_release_all(&override->allow);
    egress_entry_release_all(&override->deny);
    free(override);
}

static bool denies(const struct egress_override *override, const struct address *address,
                   uint16_t port)
{
    struct host host = host_from_address(address);

    return egress_entry_any_matches(&override->deny, &host, port) &&
           !egress_entry_any_matches(&override->allow, &host, port);
}

int egress_override_check(const struct egress_override *override, const struct host *host,
                          const struct address *address, uint16_t port, struct error *err)
{
    struct address final = address ? address_final(address) : (struct address){0};
    char label[HOST_LABEL_SIZE];

    if (!override || egress_entry_any_matches(&override->allow, host, port))
        return 0;
    if (!override->closed &&
        !(address && (denies(override, address, port) || denies(override, &final, port))))
        return 0;
    return egress_refuse(err, "%s is not allowed by the network rules that this sandbox was given.",
                         host_label(host, port, label));
}
