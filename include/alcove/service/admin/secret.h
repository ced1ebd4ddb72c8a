/*
 * Secret values, as a resource. The call's `params` say whose: `config`, and `user` or `skill` or
 * both. Nothing here shows a value; secret_set.h reads them for use.
 */
#pragma once

#include "alcove/service/tenancy/resource.h"

#define SECRET_MAX_BYTES 32768
/* Of one person's values on one configuration, and likewise of the workspace's. */
#define SECRET_MAX_COUNT 500
#define SECRET_MAX_TOTAL_BYTES (256 << 10)

extern const struct field secret_fields[];
extern const struct resource secret_resource;

/* The rows of a page of all that a person has set in the caller's workspace. */
json_t *secret_list_users(struct db *db, const struct caller *caller, const char *user,
                          const struct page *page, struct error *err);
/* Nobody reaches another person's, but for a back end or system administrator that names none. */
int secret_check_user(const struct caller *caller, const char *user, struct error *err);
/*
 * For any document with `value` and `hosts`, once `input` was applied to `old` (which may be NULL).
 * Whoever can't read a value must not be able to send it to a host of their own.
 */
int secret_check_binding(const json_t *old, const json_t *input, const json_t *document,
                         struct error *err);

/* Deletes and counts in `removed` a person's values and accounts. See secret_inject_apply(). */
int secret_delete_users(struct db *tx, const char *workspace, const char *user, json_t *removed,
                        struct error *err);
