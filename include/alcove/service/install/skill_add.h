/* Adding to the catalogue. Nothing of a skill is run here, or written under its own name. */
#pragma once

#include "alcove/service/catalog/skill.h"
#include "alcove/service/catalog/skill_store.h"

/* Of the JSON that names a link or fills in a form, and of the query beside an upload. */
extern const struct field skill_add_fields[], skill_add_query_fields[];

/*
 * Gives the skill as the API shows it. `input` is of skill_add_fields, with defaults; with NULL,
 * `fd` has an archive or a SKILL.md.
 */
json_t *skill_add(struct skill_addition *addition, const json_t *input, int fd, struct error *err);
