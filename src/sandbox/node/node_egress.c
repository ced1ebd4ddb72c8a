#include "sandbox/node/node_egress.h"

#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/egress/egress_entry.h"

#define EVERYTHING "0.0.0.0/0"
#define CANNOT "a service of the type e2b can't enforce"

static json_t *not_public(void)
{
    return json_pack("[s, s, s, s, s, s, s]", "10.0.0.0/8", "100.64.0.0/10", "169.254.0.0/16",
                     "172.16.0.0/12", "192.168.0.0/16", "fc00::/7", "fe80::/10");
}

json_t *node_egress_closed(void)
{
    return json_pack("{s:[], s:[s]}", "allowOut", "denyOut", EVERYTHING);
}

static int add_entries(const json_t *network, const char *list, bool with_names, json_t *to,
                       struct error *err)
{
    DOC_EACH_AT (i, text, doc_get(network, list)) {
        AUTO(egress_entry_release) struct egress_entry *entry = &(struct egress_entry){0};
        AUTO_FREE char *spelling = NULL;

        if (egress_entry_parse(json_string_value(text), entry, err) < 0)
            return -1;
        if (entry->port && !doc_bool(network, "for_build")) {
            AUTO_FREE char *path = mem_printf("network.%s.%zu", list, i);

            return error_field(err, path, "has a port, which " CANNOT);
        }
        entry->port = 0;
        spelling = egress_entry_format(entry);
        if ((with_names || !entry->name) && !doc_contains(to, spelling))
            json_array_append_new(to, json_string(spelling));
    }
    return 0;
}

json_t *node_egress_translate(const json_t *network, struct error *err)
{
    const char *fallback = doc_text(network, "default");
    bool is_open = text_equal(fallback, "allow_public");
    AUTO_JSON json_t *rules = node_egress_closed(), *denied = json_array();
    json_t *allowed = doc_get(rules, "allowOut");

    if (json_array_size(doc_get(network, "http_rules")))
        return error_null(
            error_field(err, "network.http_rules", "need Alcove's gateway, and " CANNOT " them"));
    if (!is_open && !text_equal(fallback, "deny"))
        return TAKE(rules);
    /* E2B takes names only where all else is denied. Public ones need no entry. */
    if (add_entries(network, "allow", !is_open, allowed, err) < 0 ||
        add_entries(network, "deny", false, denied, err) < 0)
        return NULL;
    if (json_array_size(allowed) && json_array_size(denied) && !doc_bool(network, "for_build"))
        return error_null(error_field(err, "network.deny",
                                      "must win over network.allow, which " CANNOT
                                      "; empty one of them"));
    if (is_open) {
        json_object_set_new(rules, "denyOut", not_public());
        json_array_extend(doc_get(rules, "denyOut"), denied);
    }
    return TAKE(rules);
}

static bool includes(const json_t *all, const json_t *some)
{
    DOC_EACH (entry, some)
        if (!json_is_string(entry) || !doc_contains(all, json_string_value(entry)))
            return false;
    return true;
}

bool node_egress_only_add(const json_t *after, const json_t *before)
{
    return includes(doc_get(after, "allowOut"), doc_get(before, "allowOut")) &&
           includes(doc_get(before, "denyOut"), doc_get(after, "denyOut"));
}

bool node_egress_are_in_force(const json_t *rules, const json_t *reported)
{
    return node_egress_only_add(rules, reported) && node_egress_only_add(reported, rules);
}
