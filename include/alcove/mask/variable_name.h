/* Which names of environment variables may be a skill's key or hold a secret. */
#pragma once

#include <stdbool.h>

#include "alcove/base/error.h"

#define VARIABLE_NAME_MAX 128

/* Letters, digits and "_", no digit first, and at most VARIABLE_NAME_MAX of them. */
bool variable_name_well_formed(const char *name);
/*
 * Whether it changes which code runs, where traffic goes or whom that trusts, in any letter case.
 * Whoever set such a one could make a run with other people's keys do something else.
 */
bool variable_name_is_reserved(const char *name);
/* Both. Fails as a field's `check` does: the detail reads on from the name of `field`. */
int variable_name_check_key(const char *field, const char *name, struct error *err);
