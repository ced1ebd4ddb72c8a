#include "alcove/service/admin/secret.h"

#include <string.h>

#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/egress/credential.h"
#include "alcove/egress/egress_fields.h"
#include "alcove/mask/variable_name.h"
#include "alcove/service/secrets/account_fields.h"
#include "alcove/service/secrets/secret_required.h"
#include "alcove/service/tenancy/conversation.h"
#include "service/lifecycle/secret_inject.h"
#include "service/secrets/secret_set.h"

#define SHOWN "config, nullif(user, '') AS user, nullif(skill, '') AS skill, name, updated_at"
#define THE_ROW "workspace = ? AND config = ? AND user = ? AND skill = ? AND name = ?"

/* clang-format off */
const struct field secret_fields[] = {
    FIELD("name", STRING, "The variable that a run finds it in.", .flags = FIELD_READ_ONLY),
    FIELD("config", ID, "The configuration that it is for.", .flags = FIELD_READ_ONLY),
    FIELD("skill", ID, "The skill; null if it is for all of the person's runs.",
          .flags = FIELD_READ_ONLY | FIELD_NULLABLE),
    FIELD("user", ID, "Whose it is; null for the workspace's.",
          .flags = FIELD_READ_ONLY | FIELD_NULLABLE),
    FIELD("value", STRING, "The secret. It is never shown again.", .min = 1,
          .max = SECRET_MAX_BYTES, .flags = FIELD_WRITE_ONLY | FIELD_SEALED),
    FIELD("hosts", LIST, "If there are any, runs get a placeholder, and only requests to these get "
          "the value. Left out, they stay as they are.", .max = SECRET_MAX_HOSTS,
          .item = &egress_fields_entry, .fallback = "[]", .flags = FIELD_STICKY),
    FIELD("updated_at", TIME, "When it was last set.", .flags = FIELD_READ_ONLY),
    FIELD_END_AS("Secret"),
};
/* clang-format on */

/* What is absent is the empty string, as in the table. */
struct secret_key {
    const char *workspace, *config, *user, *skill, *name;
};

#define ROW_OF(at) (at).workspace, (at).config, (at).user, (at).skill, (at).name

static struct secret_key key_of(const struct resource_call *call)
{
    const char *user = doc_text(call->params, "user"), *skill = doc_text(call->params, "skill");

    return (struct secret_key){call->caller->workspace, doc_text(call->params, "config"),
                               user ? user : "", skill ? skill : "", call->id};
}

static json_t *as_item(const struct secret_key *at)
{
    return json_pack("{s:s, s:s, s:s, s:s}", "config", at->config, "user", at->user, "skill",
                     at->skill, "name", at->name);
}

int secret_check_user(const struct caller *caller, const char *user, struct error *err)
{
    if (text_equal(caller->user, user))
        return 0;
    if (conversation_is_personal(caller))
        return error_set(err, ERROR_NOT_FOUND, "user_not_found",
                         "this key reaches only its own user's secrets");
    if (*caller->user)
        return error_set(err, ERROR_FORBIDDEN, "forbidden",
                         "a call on one user's behalf can't reach another's secrets");
    return 0;
}

static int check_key(const struct resource_call *call, const struct secret_key *at,
                     struct error *err)
{
    AUTO_CONFIG struct config *config = NULL;
    AUTO_JSON json_t *skill = NULL;

    if ((*at->user && secret_check_user(call->caller, at->user, err) < 0) ||
        !(config = secret_required_config(call->service, call->db, at->workspace, at->config, err)))
        return -1;
    if (!*at->skill)
        return 0;
    skill = secret_required_skill(call->db, config, at->skill, err);
    return skill ? 0 : -1;
}

static int load(const struct resource_call *call, json_t **row, struct error *err)
{
    struct secret_key at = key_of(call);
    AUTO_JSON json_t *item = as_item(&at);
    int found = check_key(call, &at, err) < 0
                    ? -1
                    : db_row(call->db, row, err,
                             "SELECT " SHOWN ", document FROM secrets WHERE " THE_ROW, ROW_OF(at));

    if (found > 0) {
        json_object_set(item, "document", doc_get(*row, "document"));
        secret_set_unseal(call->service->vault, &(struct secret_scope){.workspace = at.workspace},
                          item);
    }
    return found;
}

static json_t *list(const struct resource_call *call, struct error *err)
{
    struct secret_key at = key_of(call);

    if (check_key(call, &at, err) < 0)
        return NULL;
    return db_rows(call->db, err,
                   "SELECT name AS id, name AS cursor FROM secrets WHERE workspace = ?"
                   " AND config = ? AND user = ? AND skill = ? AND name > ? ORDER BY name LIMIT ?",
                   at.workspace, at.config, at.user, at.skill, call->page->after,
                   call->page->fetch);
}

json_t *secret_list_users(struct db *db, const struct caller *caller, const char *user,
                          const struct page *page, struct error *err)
{
    json_t *rows = secret_check_user(caller, user, err) < 0
                       ? NULL
                       : db_rows(db, err,
                                 "SELECT " SHOWN ", document, rowid AS cursor FROM secrets"
                                 " WHERE workspace = ? AND secrets.user = ? AND rowid > ?"
                                 " ORDER BY rowid LIMIT ?",
                                 caller->workspace, user, page->after_number, page->fetch);

    DOC_EACH (row, rows) {
        json_t *hosts = doc_get(row, "document.hosts");

        json_object_set_new(row, "hosts", hosts ? json_incref(hosts) : json_array());
        json_object_del(row, "document");
    }
    return rows;
}

static bool reaches_further(const json_t *old_hosts, const json_t *hosts)
{
    DOC_EACH (host, hosts)
        if (!doc_contains(old_hosts, json_string_value(host)))
            return true;
    return json_array_size(hosts) == 0;
}

int secret_check_binding(const json_t *old, const json_t *input, const json_t *document,
                         struct error *err)
{
    const json_t *old_hosts = doc_get(old, "hosts"), *hosts = doc_get(document, "hosts");
    const char *value = doc_text(document, "value");

    if (!value)
        return error_field(err, "value", "value is required");
    if (json_array_size(old_hosts) && !doc_get(input, "value") && reaches_further(old_hosts, hosts))
        return error_field(err, "value",
                           "value must be sent again to bind it to another host, or to none");
    if (json_array_size(hosts) &&
        (strlen(value) > SECRET_MAX_BOUND_BYTES || !text_printable(value, strlen(value))))
        return error_field(err, "value",
                           "value is bound to hosts, so it must fit in a header: at most %d bytes, "
                           "with no line break or other control character",
                           SECRET_MAX_BOUND_BYTES);
    return 0;
}

static int check_room(struct db *tx, const struct secret_key *at, struct error *err)
{
    int64_t over = 0;

    if (db_int(tx, &over, err,
               "SELECT count(*) > ? OR sum(size) > ? FROM secrets"
               " WHERE workspace = ? AND config = ? AND user = ?",
               SECRET_MAX_COUNT, SECRET_MAX_TOTAL_BYTES, at->workspace, at->config, at->user) < 0)
        return -1;
    if (!over)
        return 0;
    return error_set(err, ERROR_CONFLICT, "too_many_secrets",
                     "%s may have %d values on a configuration, with %d bytes in all; remove some",
                     *at->user ? "a person" : "the workspace", SECRET_MAX_COUNT,
                     SECRET_MAX_TOTAL_BYTES);
}

static int save(const struct resource_call *call, const json_t *row, const json_t *document,
                struct error *err)
{
    struct secret_key at = key_of(call);
    AUTO_JSON json_t *item = as_item(&at), *placeholder = credential_new_placeholder();
    AUTO_JSON json_t *sealed = NULL;
    char version[ID_SIZE];

    if (variable_name_check_key("name", at.name, err) < 0)
        return error_wrap(err, "the name \"%s\"", at.name);
    if (secret_check_binding(doc_get(row, "document"), call->input, document, err) < 0 ||
        (json_array_size(doc_get(document, "hosts")) &&
         config_check_binding(call->service, call->db, at.workspace,
                              (struct reference){at.config, 0}, err) < 0))
        return -1;
    sealed =
        secret_set_seal(call->service->vault, call->db,
                        &(struct secret_scope){.workspace = at.workspace}, item, document, err);
    id_new(version);
    if (!sealed ||
        db_exec(call->db, err,
                "INSERT INTO secrets VALUES (?, ?, ?, ?, ?, ?6, ?7, ?8, ?9, ?10)"
                " ON CONFLICT DO UPDATE SET version = ?6, size = ?8, updated_at = ?9,"
                " document = ?10",
                ROW_OF(at), version, json_string_value(placeholder),
                (int64_t)strlen(doc_text(document, "value")), clock_wall_ms(), sealed) < 0)
        return -1;
    return check_room(call->db, &at, err);
}

static int remove_one(const struct resource_call *call, const json_t *row, struct error *err)
{
    struct secret_key at = key_of(call);

    (void)row;
    return db_exec(call->db, err, "DELETE FROM secrets WHERE " THE_ROW, ROW_OF(at));
}

static int removed(const struct resource_call *call, struct error *err)
{
    struct secret_key at = key_of(call);

    return secret_inject_apply_all(call->service, at.workspace, at.config, at.user, err);
}

static int saved(const struct resource_call *call, const json_t *row, struct error *err)
{
    (void)row;
    return removed(call, err);
}

static char *name_target(const struct resource_call *call)
{
    struct secret_key at = key_of(call);

    return mem_printf("%s%s%sconfigs/%s%s%s/secrets/%s", *at.user ? "users/" : "", at.user,
                      *at.user ? "/" : "", at.config, *at.skill ? "/skills/" : "", at.skill,
                      at.name);
}

const struct resource secret_resource = {
    .name = "secret",
    .fields = secret_fields,
    .target = name_target,
    .load = load,
    .list = list,
    .save = save,
    .saved = saved,
    .remove = remove_one,
    .removed = removed,
};

#define OF_USER \
    " WHERE user = ?2 AND conversation IN (SELECT serial FROM conversations WHERE workspace = ?1)"

/* Conversations keep their copies in given_secrets, since their files may hold the values. */
int secret_delete_users(struct db *tx, const char *workspace, const char *user, json_t *removed,
                        struct error *err)
{
    int values =
        db_exec(tx, err, "DELETE FROM secrets WHERE workspace = ? AND user = ?", workspace, user);
    int accounts =
        values < 0 ? -1 : db_exec(tx, err, "DELETE FROM accounts" OF_USER, workspace, user);

    if (accounts < 0 ||
        db_exec(tx, err, "UPDATE given_secrets SET user_removed = 1" OF_USER, workspace, user) < 0)
        return -1;
    doc_set_int(removed, "secrets", values);
    doc_set_int(removed, "accounts", accounts);
    return 0;
}
