/*
 * A secret set is an array of the secrets that bear on one sandbox or one request, read at one
 * moment. Each has `kind`, `config`, `user`, `skill`, `name`, `version`, `placeholder` and
 * `document`:
 *
 *     value      a row of `secrets`
 *     given      the copy of one that the conversation's code has seen
 *     account    one of the conversation's accounts
 */
#pragma once

#include "alcove/service/core/caller.h"
#include "alcove/service/core/service.h"
#include "alcove/service/tenancy/conversation.h"

struct secret_scope {
    const char *workspace;
    const char *config;   /* NULL for all */
    const char *user;     /* whose values, besides the workspace's; may be empty */
    int64_t conversation; /* or 0 */
};

/* With the values still sealed. */
json_t *secret_set_load(struct db *db, const struct secret_scope *scope, struct error *err);
/*
 * A copy with the values in clear, and of a value that was given only that copy. One that doesn't
 * open has no `document.value`.
 */
json_t *secret_set_open(struct vault *vault, const struct secret_scope *scope,
                        const json_t *secrets);

bool secret_set_is(const json_t *item, const char *kind);
bool secret_set_is_personal(const json_t *item);
bool secret_set_is_bound(const json_t *item);

/* The values for a run, by name. `skill` may be NULL. */
json_t *secret_set_choose(const json_t *secrets, const char *skill);
/* Of an opened set; NULL if it is empty. `with_others` says that others may be reading. */
struct mask *secret_set_mask(const json_t *opened, bool with_others);

/* Seal and open the `value` of a row of `secrets`, or of an account. */
json_t *secret_set_seal(struct vault *vault, struct db *tx, const struct secret_scope *scope,
                        const json_t *item, const json_t *document, struct error *err);
void secret_set_unseal(struct vault *vault, const struct secret_scope *scope, json_t *item);

/* The secrets that a caller's text may quote, sealed. `config` is NULL if none was chosen. */
json_t *secret_set_load_quotable(struct db *db, const struct caller *caller,
                                 const struct conversation *conversation, const char *config,
                                 struct error *err);
/* NULL if there are none. Making and using it can be slow, so hold no transaction. */
struct mask *secret_set_mask_quotable(struct service *service, const struct caller *caller,
                                      const struct conversation *conversation,
                                      const json_t *quotable);
