/* Which skill a model follows in code for which it has named none. */
#pragma once

#include "alcove/service/catalog/skill_set.h"

/*
 * Gives the names of the likeliest: those whose folder the code names, or else those that have a
 * file which it names by a relative path. Among the latter, one whose name it mentions wins.
 */
json_t *skill_guess(struct db *db, const struct skill_set_view *view, const char *code,
                    struct error *err);
