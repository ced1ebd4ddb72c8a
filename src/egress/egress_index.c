#include "egress/egress_index.h"

#include "alcove/base/text.h"
#include "alcove/egress/egress_override.h"

/* A sandbox's own list counts too, since that is how a node gets its daemon's policy. */
static const struct egress_entries *deciding_list(const struct egress *policy)
{
    if (policy->fallback != EGRESS_ALLOW_PUBLIC)
        return &policy->allow;
    return policy->override && policy->override->closed ? &policy->override->allow : NULL;
}

bool egress_index_is_limited(const struct egress *policy, const struct host *host)
{
    const struct egress_entries *list = deciding_list(policy);

    return (text_equal(host->text, EGRESS_INDEX_PAGES) ||
            text_equal(host->text, EGRESS_INDEX_FILES)) &&
           list && egress_entry_any_matches(list, host, 0);
}

int egress_index_check_port(const struct egress *policy, const struct host *host, uint16_t port,
                            struct error *err)
{
    char label[HOST_LABEL_SIZE];

    if (!port || port == EGRESS_INDEX_PORT || !egress_index_is_limited(policy, host))
        return 0;
    for (size_t i = 0; i < policy->allow.count; i++)
        if (policy->allow.items[i].port &&
            egress_entry_matches(&policy->allow.items[i], host, port))
            return 0;
    return egress_refuse(err,
                         "%s is not allowed: the package index is reached by https, on port %d. An "
                         "administrator can add \"%s\" to %s.allow.",
                         host_label(host, port, label), EGRESS_INDEX_PORT, label, policy->field);
}
