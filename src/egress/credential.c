#include "alcove/egress/credential.h"

#include <string.h>

#include "alcove/base/mem.h"
#include "alcove/egress/egress_fields.h"

#define SHORTEST_MASKED 8

json_t *credential_new_placeholder(void)
{
    char id[ID_SIZE];

    id_new(id);
    return json_sprintf(CREDENTIAL_PREFIX "%s", id);
}

struct mask *credential_new_mask(const char *value)
{
    struct mask *mask = value && strlen(value) >= SHORTEST_MASKED ? mask_new() : NULL;

    if (mask)
        mask_add(mask, "", value, false);
    return mask;
}

int credential_read_all(const json_t *list, struct credentials *set, struct error *err)
{
    *set = (struct credentials){mem_zero(json_array_size(list) + 1, sizeof(*set->items)), 0};
    DOC_EACH (doc, list) {
        struct credential *credential = &set->items[set->count++];

        credential->doc = json_deep_copy(doc);
        credential->mask = credential_new_mask(doc_text(doc, "value"));
        if (egress_fields_read_entries(doc_get(doc, "hosts"), &credential->hosts, err) < 0)
            return -1;
    }
    return 0;
}

void credential_release_all(struct credentials *set)
{
    for (size_t i = 0; i < set->count; i++) {
        json_decref(set->items[i].doc);
        mask_unref(set->items[i].mask);
        egress_entry_release_all(&set->items[i].hosts);
    }
    free(set->items);
    *set = (struct credentials){0};
}

bool credential_is_bound(const struct credential *credential, const struct host *host,
                         uint16_t port)
{
    return egress_entry_any_matches(&credential->hosts, host, port);
}

bool credential_may_go_unencrypted(const struct credential *credential, const struct host *host,
                                   uint16_t port)
{
    for (size_t i = 0; i < credential->hosts.count; i++) {
        const struct egress_entry *entry = &credential->hosts.items[i];

        if (entry->port && entry->port != HTTPS_PORT && egress_entry_matches(entry, host, port))
            return true;
    }
    return false;
}

bool credential_any_bound(const struct credentials *set, const struct host *host, uint16_t port)
{
    for (size_t i = 0; i < set->count; i++)
        if (credential_is_bound(&set->items[i], host, port))
            return true;
    return false;
}

static bool contains(const struct credentials *set, const struct credential *credential)
{
    for (size_t i = 0; i < set->count; i++)
        if (json_equal(set->items[i].doc, credential->doc))
            return true;
    return false;
}

bool credential_any_withdrawn(const struct credentials *old, const struct credentials *set,
                              const struct host *host, uint16_t port)
{
    for (size_t i = 0; i < old->count; i++)
        if (credential_is_bound(&old->items[i], host, port) && !contains(set, &old->items[i]))
            return true;
    return false;
}
