#include "alcove/egress/egress_override.h"

#include "alcove/base/mem.h"
#include "alcove/egress/egress_fields.h"

bool egress_override_has_effect(const json_t *rules)
{
    return doc_bool(rules, "closed") || json_array_size(doc_get(rules, "deny"));
}

struct egress_override *egress_override_read(const json_t *rules, struct error *err)
{
    AUTO(egress_override_free) struct egress_override *narrowing = NEW(struct egress_override);
    const json_t *deny = doc_get(rules, "deny");

    /* People write this for "everything", which IPv6 must be no way around. */
    narrowing->closed = doc_bool(rules, "closed") || doc_contains(deny, "0.0.0.0/0");
    if (egress_fields_read_entries(doc_get(rules, "allow"), &narrowing->allow, err) < 0 ||
        egress_fields_read_entries(deny, &narrowing->deny, err) < 0)
        return NULL;
    return TAKE(narrowing);
}

void egress_override_free(struct egress_override *narrowing)
{
    if (!narrowing)
        return;
    egress_entry_release_all(&narrowing->allow);
    egress_entry_release_all(&narrowing->deny);
    free(narrowing);
}

static bool denies(const struct egress_override *narrowing, const struct address *address,
                   uint16_t port)
{
    struct host host = host_from_address(address);

    return egress_entry_any_matches(&narrowing->deny, &host, port) &&
           !egress_entry_any_matches(&narrowing->allow, &host, port);
}

int egress_override_check(const struct egress_override *narrowing, const struct host *host,
                          const struct address *address, uint16_t port, struct error *err)
{
    struct address final = address ? address_final(address) : (struct address){0};
    char label[HOST_LABEL_SIZE];

    if (!narrowing || egress_entry_any_matches(&narrowing->allow, host, port))
        return 0;
    if (!narrowing->closed &&
        !(address && (denies(narrowing, address, port) || denies(narrowing, &final, port))))
        return 0;
    return egress_refuse(err, "%s is not allowed by the network rules that this sandbox was given.",
                         host_label(host, port, label));
}
