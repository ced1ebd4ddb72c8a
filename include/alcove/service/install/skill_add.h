/* Adding to the catalogue. Nothing of a skill is run here, or written under its own name. */
#pragma once

#include "alcove/service/catalog/skill.h"

/* Of the JSON that names a link or fills in a form, and of the query beside an upload. */
extern const struct field skill_add_fields[], skill_add_query_fields[];

struct skill_addition {
    struct service *service;
    const struct caller *caller;
    const char *skill;         /* which of several; may be NULL */
    const char *name_encoding; /* of a zip's names; may be NULL */
    bool must_be_new;
    json_t *choices; /* an array, filled with the error `skill_choice_required` */
    bool created;    /* set unless the latest version has the same files */
};

/* These give the skill as the API shows it. `fd` has an archive or a SKILL.md. */
json_t *skill_add_upload(struct skill_addition *addition, int fd, struct error *err);
/* `input` is of skill_add_fields, with defaults. */
json_t *skill_add_described(struct skill_addition *addition, const json_t *input,
                            struct error *err);
