#include "alcove/store/crypto/vault.h"

#include <string.h>

#include "alcove/base/clock.h"
#include "alcove/base/lock.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/crypto/sha256.h"
#include "store/crypto/seal.h"

struct vault {
    int dir;
    struct lock rotating;
    struct lock lock; /* guards the rest */
    /* Keys are only added: a reader may hold a row from before a rotation. */
    struct loaded_key *keys;
};

struct loaded_key {
    struct master_key key;
    struct loaded_key *next;
};

static const struct master_key *add_key(struct vault *vault, const struct master_key *key)
{
    struct loaded_key *loaded = NEW(struct loaded_key);
    LOCK(&vault->lock);

    *loaded = (struct loaded_key){*key, vault->keys};
    vault->keys = loaded;
    return &loaded->key;
}

static const struct master_key *find_key(struct vault *vault, const char *id)
{
    LOCK(&vault->lock);

    for (const struct loaded_key *loaded = vault->keys; loaded; loaded = loaded->next)
        if (text_equal(loaded->key.id, id))
            return &loaded->key;
    return NULL;
}

json_t *vault_describe(struct db *db, struct error *err)
{
    json_t *row = NULL;

    if (db_row(db, &row, err, "SELECT id, created_at FROM master_key") == 0)
        error_fill(err, ERROR_INTERNAL, "internal_error", "the database names no master key");
    return row;
}

/* The database says which it is, so that it changes together with the values. */
static const struct master_key *current_key(struct vault *vault, struct db *db, struct error *err)
{
    AUTO_JSON json_t *row = vault_describe(db, err);
    const struct master_key *key = find_key(vault, doc_text(row, "id"));

    if (row && !key)
        error_fill(err, ERROR_INTERNAL, "internal_error", "the database names another master key");
    return key;
}

static int name_key(struct db *tx, const struct master_key *key, struct error *err)
{
    return db_exec(tx, err, "INSERT OR REPLACE INTO master_key VALUES (1, ?, ?)", key->id,
                   clock_wall_ms());
}

/* A key that is there already is used: a crash left it, or the administrator brought it. */
static int begin_with_key(struct db *db, int dir, struct keyring *ring, struct error *err)
{
    AUTO_TX struct db *tx = NULL;

    if (ring->count == 0 && keyring_generate(ring) && keyring_write(dir, ring, err) < 0)
        return -1;
    tx = db_begin(db, err);
    return !tx || name_key(tx, &ring->keys[0], err) < 0 ? -1 : db_commit(tx, DB_DURABLE, err);
}

struct vault *vault_open(struct db *db, int dir, const char *path, struct error *err)
{
    AUTO_KEYRING struct keyring ring = {0};
    AUTO_JSON json_t *row = NULL;
    struct vault *vault;

    if (keyring_read(dir, &ring, err) < 0)
        return error_null(error_wrap(err, "the master key in %s", path));
    if (db_row(db, &row, err, "SELECT id FROM master_key") < 0 ||
        (!row && begin_with_key(db, dir, &ring, err) < 0))
        return NULL;
    if (row && !keyring_find(&ring, doc_text(row, "id")))
        return error_null(error_set(
            err, ERROR_CONFLICT, ring.count ? "master_key_wrong" : "master_key_missing",
            "%s/" KEYRING_FILE " %s the master key %s, with which this database's secrets "
            "are encrypted. Put that key there. If it is lost, `alcove forget-secrets` "
            "deletes the secrets and keeps all else",
            path, ring.count ? "is not" : "is missing or empty. It must hold",
            doc_text(row, "id")));
    vault = NEW(struct vault);
    *vault = (struct vault){dir, LOCK_INIT(LOCK_KEY_ROTATION), LOCK_INIT(LOCK_VAULT), NULL};
    for (size_t i = 0; i < ring.count; i++)
        add_key(vault, &ring.keys[i]);
    return vault;
}

void vault_close(struct vault *vault)
{
    for (struct loaded_key *loaded = vault ? vault->keys : NULL, *next; loaded; loaded = next) {
        next = loaded->next;
        explicit_bzero(loaded, sizeof(*loaded));
        free(loaded);
    }
    free(vault);
}

/* One walk over a document. */
struct walk {
    struct vault *vault;
    const struct master_key *key; /* to seal with; NULL to unseal */
    const char *const *owner;
};

static struct seal_place place_of(const struct walk *walk, const char *path)
{
    AUTO_JSON json_t *names = json_pack("[o]", doc_string(path));
    AUTO_FREE char *text = NULL;
    struct seal_place place;

    for (const char *const *name = walk->owner; *name; name++)
        json_array_append_new(names, doc_string(*name));
    text = doc_dump(names);
    sha256_digest(text, strlen(text), place.hash);
    return place;
}

static json_t *convert(const struct walk *walk, const char *path, const json_t *value,
                       struct error *err)
{
    struct seal_place expected = place_of(walk, path), found;
    const struct master_key *key;
    AUTO_JSON json_t *opened = NULL;

    if (walk->key)
        return seal_close(walk->key, &expected, value);
    key = find_key(walk->vault, seal_key_id(value));
    opened = key ? seal_open(key, value, &found) : NULL;
    if (opened && memcmp(&found, &expected, sizeof(found)) == 0)
        return TAKE(opened);
    return error_null(error_set(
        err, ERROR_INTERNAL, "secret_unreadable",
        "the encrypted %s of a row of %s is damaged, or belongs to another row; restore the "
        "database from a backup",
        path + 1, walk->owner[0]));
}

static int visit(const struct walk *walk, const struct field *field, const char *path,
                 json_t *value, struct error *err)
{
    for (size_t i = 0; field->type == FIELD_TYPE_LIST && i < json_array_size(value); i++) {
        AUTO_FREE char *inner = mem_printf("%s.%zu", path, i);
        json_t *item = json_array_get(value, i);

        if ((field->item->flags & FIELD_SEALED
                 ? json_array_set_new(value, i, convert(walk, inner, item, err))
                 : visit(walk, field->item, inner, item, err)) < 0)
            return -1;
    }
    DOC_EACH_MEMBER (name, member, value) {
        AUTO_FREE char *inner = mem_printf("%s.%s", path, name);
        struct field own = field->type == FIELD_TYPE_MAP ? *field->item : (struct field){0};

        if (field->type == FIELD_TYPE_OBJECT)
            field_find(field->fields, name, &own);
        if (own.type != FIELD_TYPE_END &&
            (own.flags & FIELD_SEALED
                 ? json_object_set_new(value, name, convert(walk, inner, member, err))
                 : visit(walk, &own, inner, member, err)) < 0)
            return -1;
    }
    return 0;
}

json_t *vault_seal(struct vault *vault, struct db *tx, const struct field *table,
                   const char *const *owner, const json_t *document, struct error *err)
{
    struct walk walk = {vault, current_key(vault, tx, err), owner};
    AUTO_JSON json_t *copy = json_deep_copy(document);

    if (!walk.key || visit(&walk, FIELD_ITEM(OBJECT, .fields = table), "", copy, err) < 0)
        return NULL;
    return TAKE(copy);
}

int vault_unseal(struct vault *vault, const struct field *table, const char *const *owner,
                 json_t *document, struct error *err)
{
    return visit(&(struct walk){vault, NULL, owner}, FIELD_ITEM(OBJECT, .fields = table), "",
                 document, err);
}

/* What doesn't open stays as it is: one damaged value must not keep the others on the old key. */
static json_t *reseal(const struct walk *walk, json_t *sealed)
{
    const struct master_key *old = find_key(walk->vault, seal_key_id(sealed));
    struct seal_place place;
    AUTO_JSON json_t *value = old ? seal_open(old, sealed, &place) : NULL;

    return value ? seal_close(walk->key, &place, value) : json_incref(sealed);
}

/* A copy with each sealed value resealed, or, with no `walk`, left out. */
static json_t *rewrite(void *walk, json_t *value)
{
    json_t *copy;

    if (seal_key_id(value))
        return walk ? reseal(walk, value) : NULL;
    if (!json_is_object(value) && !json_is_array(value))
        return json_incref(value);
    copy = json_is_array(value) ? json_array() : json_object();
    DOC_EACH (member, value)
        json_array_append_new(copy, rewrite(walk, member));
    DOC_EACH_MEMBER (name, member, value)
        json_object_set_new(copy, name, rewrite(walk, member));
    return copy;
}

static int rewrite_all(struct db *tx, struct walk *walk, struct error *err)
{
    AUTO_JSON json_t *tables =
        db_rows(tx, err,
                "SELECT t.name FROM sqlite_schema t, pragma_table_info(t.name) c"
                " WHERE t.type = 'table' AND c.name = 'document'");

    DOC_EACH (table, tables) {
        AUTO_FREE char *update = mem_printf("UPDATE \"%s\" SET document = rewrite(document)"
                                            " WHERE instr(document, '\"sealed_by\"')",
                                            doc_text(table, "name"));

        if (db_rewrite(tx, update, rewrite, walk, err) < 0)
            return -1;
    }
    return tables ? 0 : -1;
}

static int move_to_key(struct walk *walk, struct db *db, vault_record_fn *record, void *data,
                       struct error *err)
{
    AUTO_TX struct db *tx = db_begin(db, err);

    if (!tx || rewrite_all(tx, walk, err) < 0 || name_key(tx, walk->key, err) < 0 ||
        record(data, tx, walk->key->id, err) < 0)
        return -1;
    return db_commit(tx, DB_DURABLE, err);
}

int vault_rotate(struct vault *vault, struct db *db, vault_record_fn *record, void *data,
                 struct error *err)
{
    AUTO_KEYRING struct keyring ring = {.count = 1};
    struct walk walk = {.vault = vault};
    const struct master_key *old;
    LOCK(&vault->rotating);

    /* After a rotation that failed to sync, the key in use may not be on record durably yet. */
    old = db_flush(db, err) < 0 ? NULL : current_key(vault, db, err);
    if (!old)
        return -1;
    ring.keys[0] = *old;
    walk.key = add_key(vault, keyring_generate(&ring));
    if (keyring_write(vault->dir, &ring, err) < 0 || move_to_key(&walk, db, record, data, err) < 0)
        return -1;
    ring.keys[0] = *walk.key;
    ring.count = 1;
    /* The old key may have leaked, so what it opens must not linger in the database's log. */
    return db_flush(db, err) < 0 ? -1 : keyring_write(vault->dir, &ring, err);
}

int vault_forget(struct db *tx, struct error *err)
{
    return rewrite_all(tx, NULL, err) < 0 ? -1 : db_exec(tx, err, "DELETE FROM master_key");
}
