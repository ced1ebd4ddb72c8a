#include "alcove/service/tenancy/key.h"

#include <string.h>

#include "alcove/base/text.h"
#include "alcove/crypto/sha256.h"
#include "alcove/crypto/token.h"
#include "alcove/service/core/audit.h"
#include "alcove/service/tenancy/session.h"
#include "alcove/service/tenancy/workspace.h"

const char *const key_person_roles[] = {"member", "workspace_admin", "system_admin", NULL};

const struct field key_fields[] = {
    FIELD("id", STRING, "The key's id, by which the audit names it.", .flags = FIELD_READ_ONLY),
    FIELD("role", ENUM, "What it may do.", .choices = caller_roles, .flags = FIELD_REQUIRED),
    FIELD("workspace", ID,
          "The one workspace that it is for. A `backend` key without one spans them all.",
          .flags = FIELD_NULLABLE),
    FIELD("user", ID, "The one user that it acts as. A `member` key needs one.",
          .flags = FIELD_NULLABLE),
    FIELD("name", STRING, "What it is for.", .max = 256, .flags = FIELD_NULLABLE | FIELD_PRINTABLE),
    FIELD("sign_in_role", ENUM,
          "Of a `backend` key: the highest role that its sign-in links give. Null is `member`.",
          .choices = key_person_roles, .flags = FIELD_NULLABLE),
    FIELD("expires_at", TIME, "When it stops working; null means never.", .flags = FIELD_NULLABLE),
    FIELD("created_at", TIME, "When it was made.", .flags = FIELD_READ_ONLY),
    FIELD_END_AS("Key"),
};

const struct field key_created_fields[] = {
    FIELD_INCLUDE(key_fields),
    FIELD("key", STRING, "The secret. It is shown only here."),
    FIELD_END_AS("CreatedKey"),
};

/*
 * A key is 256 random bits, so a fast hash is enough, and the time of looking the hash up tells
 * nothing. The prefix is left out, so that one key can have several spellings.
 */
static bool hash_secret(const char *secret, char hash[SHA256_HEX_SIZE])
{
    const char *prefix = text_starts(secret, KEY_E2B_PREFIX) ? KEY_E2B_PREFIX : KEY_PREFIX;

    if (!text_starts(secret, prefix) || strlen(secret + strlen(prefix)) != 2 * KEY_RANDOM_BYTES)
        return false;
    token_hash(secret + strlen(prefix), hash);
    return true;
}

void key_generate(char secret[KEY_SIZE])
{
    unsigned char bytes[KEY_RANDOM_BYTES];

    id_random(bytes, sizeof(bytes));
    text_copy(secret, KEY_SIZE, KEY_PREFIX);
    id_hex(bytes, sizeof(bytes), secret + strlen(KEY_PREFIX));
    explicit_bzero(bytes, sizeof(bytes));
}

int key_insert(struct db *tx, const char *secret, const json_t *doc, char id[ID_SIZE],
               struct error *err)
{
    char hash[SHA256_HEX_SIZE];

    if (!hash_secret(secret, hash))
        return error_internal(err, "the administrator's key is not one that Alcove made");
    id_new(id);
    return db_exec(
        tx, err,
        "INSERT INTO keys (id, hash, role, workspace, user, name, created_at, expires_at,"
        " sign_in_role) VALUES (?, ?, ?, ?, ?, ?, ?, nullif(?, 0), ?)",
        id, hash, doc_text(doc, "role"), doc_text(doc, "workspace"), doc_text(doc, "user"),
        doc_text(doc, "name"), clock_wall_ms(), doc_time_ms(doc, "expires_at"),
        doc_text(doc, "sign_in_role"));
}

static int check_valid(const json_t *key, struct error *err)
{
    if (!key)
        return error_set(err, ERROR_UNAUTHENTICATED, "invalid_key",
                         "this key is unknown or was revoked");
    if (doc_get(key, "expires_at") && doc_time_ms(key, "expires_at") <= clock_wall_ms())
        return error_set(err, ERROR_UNAUTHENTICATED, "key_expired",
                         "this key expired at %s; ask a system administrator for a new one",
                         doc_text(key, "expires_at"));
    return 0;
}

int key_authenticate(struct db *db, const char *secret, struct caller *caller, struct error *err)
{
    AUTO_JSON json_t *key = NULL;
    char hash[SHA256_HEX_SIZE];

    if (hash_secret(secret, hash) &&
        db_row(db, &key, err,
               "SELECT id, role, ifnull(workspace, '') AS workspace, ifnull(user, '') AS user,"
               " expires_at, " CALLER_REMOVALS " FROM keys WHERE hash = ?",
               hash) < 0)
        return -1;
    if (check_valid(key, err) < 0)
        return -1;
    *caller = (struct caller){.role = caller_role_named(doc_text(key, "role")),
                              .removals = doc_int(key, "removals")};
    TEXT_COPY(caller->key, doc_text(key, "id"));
    TEXT_COPY(caller->workspace, doc_text(key, "workspace"));
    TEXT_COPY(caller->user, doc_text(key, "user"));
    caller->spans_all = !*caller->workspace && caller->role & (ROLE_SYSTEM_ADMIN | ROLE_BACKEND);
    return 0;
}

int key_confirm(struct db *db, const struct caller *caller, struct error *err)
{
    AUTO_JSON json_t *key = NULL;

    if (db_row(db, &key, err, "SELECT expires_at FROM keys WHERE id = ?", caller->key) < 0)
        return -1;
    if (check_valid(key, err) < 0 || session_confirm(db, caller, err) < 0)
        return -1;
    return caller_confirm_user(db, caller, err);
}

static int load_key(const struct resource_call *call, json_t **row, struct error *err)
{
    return db_row(call->db, row, err,
                  "SELECT id, role, workspace, user, name, sign_in_role, expires_at, created_at"
                  " FROM keys WHERE id = ?",
                  call->id);
}

static json_t *list_keys(const struct resource_call *call, struct error *err)
{
    return db_rows(call->db, err,
                   "SELECT id, id AS cursor FROM keys"
                   " WHERE id > ?1 AND (?2 IS NULL OR workspace = ?2) ORDER BY id LIMIT ?3",
                   call->page->after, doc_text(call->query, "workspace"), call->page->fetch);
}

static int remove_key(const struct resource_call *call, const json_t *row, struct error *err)
{
    int64_t others = 1;

    if (caller_role_named(doc_text(row, "role")) == ROLE_SYSTEM_ADMIN &&
        db_int(call->db, &others, err,
               "SELECT count(*) FROM keys WHERE workspace IS NULL AND role = 'system_admin'"
               " AND id <> ? AND (expires_at IS NULL OR expires_at > ?)",
               call->id, clock_wall_ms()) < 0)
        return -1;
    if (others == 0)
        return error_set(err, ERROR_CONFLICT, "last_admin_key",
                         "this is the last system administrator's key; make another one first");
    return db_exec(call->db, err, "DELETE FROM keys WHERE id = ?", call->id);
}

const struct resource key_resource = {
    .name = "key",
    .fields = key_fields,
    .load = load_key,
    .list = list_keys,
    .remove = remove_key,
};

static int check_new_key(struct db *tx, const json_t *doc, struct error *err)
{
    const char *role_name = doc_text(doc, "role"), *workspace = doc_text(doc, "workspace");
    enum role role = caller_role_named(role_name);

    if (workspace && role == ROLE_SYSTEM_ADMIN)
        return error_field(err, "workspace", "a system_admin key spans all workspaces; name none");
    if (!workspace && role & (ROLE_WORKSPACE_ADMIN | ROLE_MEMBER))
        return error_field(err, "workspace", "workspace is required for a %s key", role_name);
    if (!doc_get(doc, "user") && role == ROLE_MEMBER)
        return error_field(err, "user", "user is required for a member key");
    if (doc_get(doc, "sign_in_role") && role != ROLE_BACKEND)
        return error_field(err, "sign_in_role", "sign_in_role is only for a backend key");
    if (workspace && text_equal(doc_text(doc, "sign_in_role"), "system_admin"))
        return error_field(err, "sign_in_role",
                           "only a key that spans all workspaces signs system administrators in");
    if (doc_get(doc, "expires_at") && doc_time_ms(doc, "expires_at") <= clock_wall_ms())
        return error_field(err, "expires_at", "expires_at must be in the future");
    if (workspace && workspace_require(tx, workspace, err) < 0)
        return err->kind == ERROR_NOT_FOUND ? error_field(err, "workspace", "%s", err->detail) : -1;
    return 0;
}

json_t *key_create(struct db *db, const struct caller *caller, json_t *doc, struct error *err)
{
    AUTO_TX struct db *tx = db_begin(db, err);
    AUTO_JSON json_t *key = NULL;
    struct caller recorded = *caller;
    char secret[KEY_SIZE], id[ID_SIZE];

    key_generate(secret);
    if (doc_get(doc, "workspace"))
        TEXT_COPY(recorded.workspace, doc_text(doc, "workspace"));
    if (!tx || check_new_key(tx, doc, err) < 0 || key_insert(tx, secret, doc, id, err) < 0 ||
        load_key(&(struct resource_call){.db = tx, .id = id}, &key, err) < 0 ||
        audit_change(tx, &recorded, "key.create", id, doc, err) < 0 ||
        db_commit(tx, DB_DURABLE, err) < 0)
        return NULL;
    doc_set_text(key, "key", secret);
    explicit_bzero(secret, sizeof(secret));
    return TAKE(key);
}
