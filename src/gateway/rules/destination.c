#include "alcove/gateway/rules/destination.h"

#include <stdio.h>

#include "alcove/base/text.h"
#include "alcove/egress/egress_http.h"
#include "gateway/rules/history.h"

void destination_init(struct destination *to, const struct egress *policy, const struct host *host,
                      uint16_t port)
{
    *to = (struct destination){.policy = policy,
                               .host = *host,
                               .port = port,
                               .inspected = egress_http_inspects(policy, host, port)};
    host_label(host, port, to->label);
    if (egress_http_only_downloads(policy, host, port))
        TEXT_COPY(to->inspected_because, "is allowed for downloads only");
    else
        snprintf(to->inspected_because, sizeof(to->inspected_because), "is in %s.http_rules",
                 policy->field);
}

void destination_bind(struct destination *to, const struct credentials *credentials)
{
    to->credentials = credentials;
    if (!credential_any_bound(credentials, &to->host, to->port))
        return;
    to->inspected = true;
    TEXT_COPY(to->inspected_because, "has a secret bound to it");
}

bool destination_has_credentials(const struct destination *to)
{
    return to->inspected && to->credentials &&
           credential_any_bound(to->credentials, &to->host, to->port);
}

/* An allowed address is allowed whatever it serves, unless that is a host with rules. */
bool destination_is_filtered(const struct destination *to)
{
    return !to->host.is_address || to->policy->rule_count || to->proxy_headers;
}

bool destination_is_listed_by_name(const struct destination *to)
{
    for (size_t i = 0; i < to->policy->allow.count; i++) {
        const struct egress_entry *entry = &to->policy->allow.items[i];

        if (entry->kind == EGRESS_NAME && egress_entry_matches(entry, &to->host, to->port))
            return true;
    }
    return false;
}

int destination_check_mention(const struct destination *to, const struct host *host, uint16_t port,
                              struct error *err)
{
    struct destination named;

    if (text_equal(host->text, to->host.text) && port == to->port)
        return 0;
    if (!to->host.is_address && egress_check_host(to->policy, host, port, err) < 0)
        return error_wrap(err, "A connection to %s named another host", to->label);
    destination_init(&named, to->policy, host, port);
    if (to->inspected || named.inspected)
        return egress_refuse(err,
                             "A connection to %s named %s. A host that %s must be reached "
                             "by its own name, on a connection of its own.",
                             to->label, named.label,
                             (to->inspected ? to : &named)->inspected_because);
    history_note_mention(to->history, host, port);
    return 0;
}
