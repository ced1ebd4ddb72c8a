/*
 * Encryption at rest. Give a field FIELD_SEALED, keep its document in a column named `document`,
 * where a rotation looks, and pass it through these two on its way to and from the database:
 *
 *     sealed = vault_seal(vault, tx, thing_fields, VAULT_OWNER("things", workspace, id), doc, err);
 *     vault_unseal(vault, thing_fields, VAULT_OWNER("things", workspace, id), stored, err);
 *
 * The owner names the row. A value that is moved to another row or field no longer opens.
 */
#pragma once

#include "alcove/schema/field.h"
#include "alcove/store/db/db.h"

#define VAULT_OWNER(...) ((const char *const[]){__VA_ARGS__, NULL})

/*
 * `dir` has the master key, or gets one if the database is new; it stays the caller's. `path` is
 * what errors call it. Fails unless the key is the one that the database was sealed with.
 */
struct vault *vault_open(struct db *db, int dir, const char *path, struct error *err);
void vault_close(struct vault *vault);
DEFINE_AUTO(struct vault *, vault_close);

/* Gives a copy of the document to be stored by `tx`, which must be a transaction. */
json_t *vault_seal(struct vault *vault, struct db *tx, const struct field *table,
                   const char *const *owner, const json_t *document, struct error *err);
/* In place. `document` may be NULL. */
int vault_unseal(struct vault *vault, const struct field *table, const char *const *owner,
                 json_t *document, struct error *err);

/* The `id` and `created_at` of the key in use. */
json_t *vault_describe(struct db *db, struct error *err);

/*
 * Makes a new master key, encrypts everything with it in one transaction, which `record` may add
 * to, and destroys the old key. A crash at any point leaves a key file that opens the database.
 */
typedef int vault_record_fn(void *data, struct db *tx, const char *key_id, struct error *err);
int vault_rotate(struct vault *vault, struct db *db, vault_record_fn *record, void *data,
                 struct error *err);

/* For a master key that is lost: deletes every sealed value, so that the next start makes a key. */
int vault_forget(struct db *tx, struct error *err);
