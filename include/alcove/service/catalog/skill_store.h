/* A bundle as a version in the catalogue: storing it, and reading its files again. */
#pragma once

#include "alcove/schema/page.h"
#include "alcove/service/core/caller.h"
#include "alcove/service/core/service.h"
#include "alcove/skill/bundle/bundle.h"

#define SKILL_STORE_MAX_SKILLS 5000 /* in a workspace */

extern const struct field skill_store_file_fields[];

struct skill_addition {
    struct service *service;
    const struct caller *caller;
    const char *skill;         /* which of several; may be NULL */
    const char *name_encoding; /* of a zip's names; may be NULL */
    bool must_be_new;
    json_t *choices; /* an array, filled with the error `skill_choice_required` */
    bool created;    /* set unless the latest version has the same files */
};

/* `manifest` is from bundle_read(). Gives the serial of the version that has these files. */
int64_t skill_store_bundle(struct skill_addition *addition, struct bundle *bundle,
                           const json_t *manifest, const char *source, struct error *err);

/* `skill` is a version, from skill_load(). */
json_t *skill_store_list_files(struct db *db, const json_t *skill, const struct page *page,
                               struct error *err);
/* Follows a link. Gives the version's archive, in which the file is the next `*size` bytes. */
struct blob *skill_store_open_file(struct service *service, const json_t *skill, const char *path,
                                   int64_t *size, struct error *err);
