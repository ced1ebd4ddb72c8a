/* One line of an allow or deny list: a name, *.name, an address or a range, and perhaps a port. */
#pragma once

#include "alcove/base/error.h"
#include "alcove/base/scope.h"
#include "alcove/net/host.h"

enum egress_entry_kind {
    EGRESS_NAME,
    EGRESS_WILDCARD, /* every name below `name`, but not that name itself */
    EGRESS_RANGE,
};

struct egress_entry {
    enum egress_entry_kind kind;
    char *name;
    struct address_range range;
    uint16_t port; /* 0 for any */
};

struct egress_entries {
    struct egress_entry *items;
    size_t count;
};

/*
 * Reads an entry as people paste it: a URL, capitals, a final dot, an international name. What
 * would change its meaning in normalising is refused, with the right spelling. The error is that
 * of a field's check (schema/field.h).
 */
int egress_entry_parse(const char *text, struct egress_entry *entry, struct error *err);
/* The normal spelling, which the caller frees. */
char *egress_entry_format(const struct egress_entry *entry);
void egress_entry_release(struct egress_entry *entry);
DEFINE_AUTO(struct egress_entry *, egress_entry_release);

/* Port 0 asks whether the entry matches on any port. */
bool egress_entry_matches(const struct egress_entry *entry, const struct host *host, uint16_t port);

bool egress_entry_any_matches(const struct egress_entries *list, const struct host *host,
                              uint16_t port);
void egress_entry_release_all(struct egress_entries *list);
