#include "alcove/egress/egress.h"

#include <string.h>

#include "alcove/egress/egress_override.h"
#include "egress/egress_index.h"

/* How far the entries that match a name let it lead. */
enum reach {
    REACH_NOWHERE,
    REACH_PUBLIC,
    REACH_PRIVATE,
};

static enum reach reach_of_name(const struct egress *policy, const struct host *host, uint16_t port)
{
    /* A name without a dot means something only on the host's own network. */
    bool open = policy->fallback == EGRESS_ALLOW_PUBLIC && strchr(host->text, '.');
    enum reach reach = open ? REACH_PUBLIC : REACH_NOWHERE;

    for (size_t i = 0; i < policy->allow.count; i++) {
        const struct egress_entry *entry = &policy->allow.items[i];

        if (!egress_entry_matches(entry, host, port))
            continue;
        if (entry->kind == EGRESS_NAME || policy->wildcards_reach_private)
            return REACH_PRIVATE;
        reach = REACH_PUBLIC;
    }
    return reach;
}

static bool is_listed(const struct egress_entries *list, const struct address *address,
                      uint16_t port)
{
    struct host host = host_from_address(address);

    return egress_entry_any_matches(list, &host, port);
}

static bool is_all_of_class(const struct address_range *range, enum address_class class)
{
    struct address last = range->base;

    for (unsigned bit = range->bits; bit < ADDRESS_BITS; bit++)
        last.bytes[bit / 8] |= 0x80U >> bit % 8;
    return address_classify(&range->base) == class && address_classify(&last) == class;
}

/* A wide range such as 0.0.0.0/0 is no sign that its author meant the guarded places inside it. */
static bool is_singled_out(const struct egress *policy, const struct egress_target *target)
{
    enum address_class class = address_classify(&target->address);
    bool has_own_block = class == ADDRESS_LOOPBACK || class == ADDRESS_LINK_LOCAL;
    struct host host = host_from_address(&target->address);

    for (size_t i = 0; i < policy->allow.count; i++) {
        const struct egress_entry *entry = &policy->allow.items[i];

        if (egress_entry_matches(entry, &host, target->port) &&
            (entry->range.bits == ADDRESS_BITS ||
             (has_own_block && is_all_of_class(&entry->range, class))))
            return true;
    }
    return false;
}

/*
 * Nor is a wide IPv6 range a sign that they meant the private IPv4 addresses that tunnels lead to.
 */
static bool is_allowed_address(const struct egress *policy, const struct egress_target *target)
{
    struct address final = address_final(&target->address);

    if (!is_listed(&policy->allow, &target->address, target->port))
        return false;
    return address_equal(&final, &target->address) || address_classify(&final) == ADDRESS_PUBLIC ||
           is_listed(&policy->allow, &final, target->port) || is_singled_out(policy, target);
}

static int refuse_unlisted(const struct egress *policy, const struct host *host, uint16_t port,
                           struct error *err)
{
    char label[HOST_LABEL_SIZE];

    host_label(host, port, label);
    return egress_refuse(err, "%s is not allowed. An administrator can add \"%s\" to %s.allow.",
                         label, label, policy->field);
}

static int check_switched_on(const struct egress *policy, const char *label, struct error *err)
{
    if (policy->fallback != EGRESS_NONE)
        return 0;
    return egress_refuse(err,
                         "%s is not allowed, because %s.default is \"none\". An administrator can "
                         "set it to \"deny\" and add \"%s\" to %s.allow.",
                         label, policy->field, label, policy->field);
}

static int check_guarded(const struct egress *policy, const char *label,
                         const struct egress_target *target, struct error *err)
{
    bool own = target->own || address_classify(&target->address) == ADDRESS_LOOPBACK;

    if (own && target->daemon_port)
        return egress_refuse(err, "%s is Alcove's own port, which no setting allows.", label);
    if (is_singled_out(policy, target))
        return 0;
    return egress_refuse(err,
                         "%s is not allowed, because it leads to %s. An administrator can add that "
                         "exact address to %s.allow.",
                         label, own ? "the server's own address" : "a link-local address",
                         policy->field);
}

static int refuse_private(const struct egress *policy, const struct host *host, uint16_t port,
                          struct error *err)
{
    char label[HOST_LABEL_SIZE];
    bool wildcard = egress_entry_any_matches(&policy->allow, host, port);

    return egress_refuse(err,
                         "%s is not allowed, because it leads to a private address. An "
                         "administrator can add \"%s\" to %s.allow%s%s%s.",
                         host_label(host, port, label), host->text, policy->field,
                         wildcard ? ", or turn on " : "", wildcard ? policy->field : "",
                         wildcard ? ".wildcards_reach_private" : "");
}

static int check_address(const struct egress *policy, const struct host *host, enum reach reach,
                         const struct egress_target *target, struct error *err)
{
    enum address_class class = address_classify(&target->address);
    struct address final = address_final(&target->address);
    char label[HOST_LABEL_SIZE];

    host_label(host, target->port, label);
    if (check_switched_on(policy, label, err) < 0)
        return -1;
    if (is_listed(&policy->deny, &target->address, target->port) ||
        is_listed(&policy->deny, &final, target->port))
        return egress_refuse(err, "%s is not allowed, because its address is in %s.deny.", label,
                             policy->field);
    if (class == ADDRESS_UNUSABLE)
        return egress_refuse(err, "%s does not lead to the address of a single host.", label);
    if (target->own || class == ADDRESS_LOOPBACK || class == ADDRESS_LINK_LOCAL)
        return check_guarded(policy, label, target, err);
    if (reach == REACH_PRIVATE || (reach == REACH_PUBLIC && class == ADDRESS_PUBLIC) ||
        is_allowed_address(policy, target))
        return 0;
    if (reach == REACH_PUBLIC)
        return refuse_private(policy, host, target->port, err);
    return refuse_unlisted(policy, host, target->port, err);
}

int egress_check_host(const struct egress *policy, const struct host *host, uint16_t port,
                      struct error *err)
{
    struct egress_target target = {.address = host->address, .port = port};
    char label[HOST_LABEL_SIZE];

    if (host->is_address)
        return egress_check_target(policy, host, &target, err);
    if (check_switched_on(policy, host_label(host, port, label), err) < 0)
        return -1;
    if (reach_of_name(policy, host, port) == REACH_NOWHERE)
        return refuse_unlisted(policy, host, port, err);
    if (egress_index_check_port(policy, host, port, err) < 0)
        return -1;
    return egress_override_check(policy->override, host, NULL, port, err);
}

int egress_check_target(const struct egress *policy, const struct host *host,
                        const struct egress_target *target, struct error *err)
{
    enum reach reach = policy->fallback == EGRESS_ALLOW_PUBLIC ? REACH_PUBLIC : REACH_NOWHERE;

    if (!host->is_address) {
        reach = reach_of_name(policy, host, target->port);
        if (reach == REACH_NOWHERE)
            return refuse_unlisted(policy, host, target->port, err);
    }
    if (check_address(policy, host, reach, target, err) < 0 ||
        egress_index_check_port(policy, host, target->port, err) < 0)
        return -1;
    return egress_override_check(policy->override, host, &target->address, target->port, err);
}

static void release_rule(struct egress_rule *rule)
{
    for (size_t i = 0; i < rule->method_count; i++)
        free(rule->methods[i]);
    for (size_t i = 0; i < rule->header_count; i++) {
        explicit_bzero(rule->headers[i].value, strlen(rule->headers[i].value));
        free(rule->headers[i].value);
        free(rule->headers[i].name);
    }
    egress_entry_release(&rule->host);
    free(rule->methods);
    free(rule->headers);
    free(rule->path);
}

void egress_free(struct egress *policy)
{
    if (!policy)
        return;
    for (size_t i = 0; i < policy->rule_count; i++)
        release_rule(&policy->rules[i]);
    egress_entry_release_all(&policy->allow);
    egress_entry_release_all(&policy->deny);
    egress_override_free(policy->override);
    free(policy->rules);
    free(policy->field);
    free(policy);
}
