/* A network policy as administrators write it. docs/network.md describes the fields. */
#pragma once

#include "alcove/egress/egress.h"
#include "alcove/schema/field.h"

/* For sandboxes, and for the links that the daemon pulls. They differ only in their defaults. */
extern const struct field egress_fields_sandbox[];
extern const struct field egress_fields_pull[];
/* An item of a list of entries, which is stored in its normal spelling. */
extern const struct field egress_fields_entry;

/*
 * `network` is what field_show() gave in FIELD_VIEW_INTERNAL. `field` is the name by which refusals
 * point at it.
 */
struct egress *egress_fields_read(const json_t *network, const char *field, struct error *err);
int egress_fields_read_entries(const json_t *list, struct egress_entries *entries,
                               struct error *err);
