#include "alcove/egress/egress_browser.h"

#include <stdio.h>

#include "alcove/base/mem.h"
#include "alcove/egress/egress_override.h"
#include "egress/egress_index.h"

bool egress_browser_is_open(const struct egress *policy)
{
    return policy->fallback == EGRESS_ALLOW_PUBLIC &&
           !(policy->override && policy->override->closed);
}

/* A wildcard becomes a name that only wildcards match, and a range its first address. */
static struct host host_of(const struct egress_entry *entry)
{
    struct host host = {0};

    if (entry->kind == EGRESS_RANGE)
        return host_from_address(&entry->range.base);
    snprintf(host.text, sizeof(host.text), "%s%s", entry->kind == EGRESS_WILDCARD ? "*." : "",
             entry->name);
    return host;
}

static bool overlap(const struct egress_entry *a, const struct egress_entry *b)
{
    struct host of_a = host_of(a), of_b = host_of(b);

    return egress_entry_matches(a, &of_b, b->port) || egress_entry_matches(b, &of_a, a->port);
}

static bool has_limited_requests(const struct egress *policy, const struct egress_entry *entry)
{
    if (egress_entry_matches(entry, &(struct host){.text = EGRESS_INDEX_PAGES}, 0) ||
        egress_entry_matches(entry, &(struct host){.text = EGRESS_INDEX_FILES}, 0))
        return true;
    for (size_t i = 0; i < policy->rule_count; i++)
        if (policy->rules[i].action != EGRESS_ACTION_NONE && overlap(entry, &policy->rules[i].host))
            return true;
    return false;
}

/* A loopback or link-local address would lead to the viewer's own machine or network. */
static bool can_be_named(const struct egress_entry *entry)
{
    enum address_class class = address_classify(&entry->range.base);

    return entry->kind != EGRESS_RANGE ||
           (entry->range.bits == ADDRESS_BITS && address_is_v4(&entry->range.base) &&
            (class == ADDRESS_PUBLIC || class == ADDRESS_PRIVATE));
}

/* Whether one entry of the list allows all that `entry` does. */
static bool covers(const struct egress_entries *list, const struct egress_entry *entry)
{
    struct host host = host_of(entry);

    for (size_t i = 0; i < list->count; i++)
        if (egress_entry_matches(&list->items[i], &host, 0) &&
            (!list->items[i].port || list->items[i].port == entry->port))
            return true;
    return false;
}

static bool is_allowed(const struct egress *policy, const struct egress_entry *entry)
{
    const struct egress_override *own = policy->override;
    struct host host = host_of(entry);

    return can_be_named(entry) && !has_limited_requests(policy, entry) &&
           (policy->fallback == EGRESS_ALLOW_PUBLIC || covers(&policy->allow, entry)) &&
           (!own || !own->closed || covers(&own->allow, entry)) &&
           egress_check_host(policy, &host, entry->port, &(struct error){0}) == 0;
}

static void add_allowed(const struct egress *policy, const struct egress_entries *list,
                        struct egress_entries *to)
{
    for (size_t i = 0; i < list->count && to->count < EGRESS_BROWSER_MAX_ENTRIES; i++) {
        if (covers(to, &list->items[i]) || !is_allowed(policy, &list->items[i]))
            continue;
        to->items[to->count] = list->items[i];
        to->items[to->count++].name = mem_strdup(list->items[i].name);
    }
}

struct egress_entries egress_browser_entries(const struct egress *policy)
{
    struct egress_entries entries = {
        .items = mem_zero(EGRESS_BROWSER_MAX_ENTRIES, sizeof(*entries.items))};

    add_allowed(policy, &policy->allow, &entries);
    if (policy->override)
        add_allowed(policy, &policy->override->allow, &entries);
    return entries;
}
