#include "alcove/service/tenancy/installer.h"

#include <string.h>

#include "alcove/base/text.h"
#include "alcove/net/url.h"
#include "alcove/service/tenancy/workspace.h"
#include "alcove/skill/metadata/skill_text.h"

#define OWNER(workspace, id) VAULT_OWNER("installer_models", workspace, id)

static int trim(json_t **value, struct error *err)
{
    AUTO_FREE char *text = skill_text_trim(json_string_value(*value), json_string_length(*value));

    json_decref(*value);
    *value = doc_string(text);
    if (!text_printable(text, strlen(text)))
        return error_field(err, "", "must not contain control characters");
    return 0;
}

static int check_endpoint(json_t **value, struct error *err)
{
    AUTO(url_release) struct url *url = &(struct url){0};
    AUTO_FREE char *user = NULL;

    if (trim(value, err) < 0)
        return -1;
    if (!url_parse(json_string_value(*value), url))
        return error_field(err, "", "must be a whole http or https URL");
    user = url_part(url, CURLUPART_USER, 0);
    if (user)
        return error_field(err, "", "must have no login; give the key as `key`");
    return 0;
}

static const struct field_group group = {1, .title = "Installer model"};

static const struct field setting_fields[] = {
    FIELD("endpoint", STRING,
          "The base URL of an OpenAI-compatible API, with or without /chat/completions.",
          .label = "Endpoint", .group = &group, .min = 1, .check = check_endpoint,
          .flags = FIELD_REQUIRED),
    FIELD("model", STRING, "The model's name there. It must be able to call tools.",
          .label = "Model", .group = &group, .min = 1, .max = 256,
          .flags = FIELD_REQUIRED | FIELD_PRINTABLE),
    FIELD("key", STRING, "Sent as a bearer token. Null for none.", .label = "Key", .group = &group,
          .max = 8192, .check = trim, .flags = FIELD_WRITE_ONLY | FIELD_SEALED),
    FIELD("has_key", BOOL, "Whether a key is stored.", .flags = FIELD_READ_ONLY),
    FIELD("max_steps", INT, "The most answers that one installation asks for.",
          .label = "Most steps", .group = &group, .min = 1, .max = 200, .fallback = "40"),
    FIELD("answer_timeout_s", NUMBER, "The time limit of one request.",
          .label = "Time limit of an answer", .group = &group, .min = 0.001, .max = 1800,
          .fallback = "300"),
    FIELD("timeout_s", NUMBER, "The time limit of all its steps in one installation.",
          .label = "Time limit", .group = &group, .min = 0.001, .max = 7200, .fallback = "1800"),
    FIELD("created_at", TIME, "When it was made.", .flags = FIELD_READ_ONLY),
    FIELD_END,
};

const struct field installer_fields[] = {
    FIELD("id", ID, "What installations call it.", .flags = FIELD_READ_ONLY),
    FIELD_INCLUDE(setting_fields, .flags = FIELD_ADMIN_ONLY),
    FIELD_END_AS("InstallerModel"),
};

static int find(const struct service *service, struct db *db, const char *workspace, const char *id,
                json_t **row, struct error *err)
{
    int found = db_row(db, row, err,
                       "SELECT id, document, created_at FROM installer_models"
                       " WHERE workspace = ? AND id = ?",
                       workspace, id);

    if (found <= 0)
        return found;
    if (vault_unseal(service->vault, installer_fields, OWNER(workspace, id),
                     doc_get(*row, "document"), err) < 0)
        return -1;
    json_object_set_new(*row, "has_key",
                        json_boolean(json_string_length(doc_get(*row, "document.key"))));
    return 1;
}

json_t *installer_load(const struct service *service, struct db *db, const char *workspace,
                       const char *id, struct error *err)
{
    AUTO_JSON json_t *row = NULL;
    int found = find(service, db, workspace, id, &row, err);

    if (found == 0)
        error_fill_field(err, "installer_model", "the workspace has no installer model \"%s\"", id);
    if (found <= 0)
        return NULL;
    return field_show(installer_fields, doc_get(row, "document"), FIELD_VIEW_INTERNAL);
}

static int load_model(const struct resource_call *call, json_t **row, struct error *err)
{
    return find(call->service, call->db, call->caller->workspace, call->id, row, err);
}

static int save_model(const struct resource_call *call, const json_t *row, const json_t *document,
                      struct error *err)
{
    const char *workspace = call->caller->workspace;
    AUTO_JSON json_t *sealed = NULL;

    /* Or a stored key could be read, by having it sent to a server of one's own. */
    if (doc_bool(row, "has_key") && !json_object_get(call->input, "key") &&
        !text_equal(doc_text(row, "document.endpoint"), doc_text(document, "endpoint")))
        return error_field(err, "key", "give key again, or null, with a new endpoint");
    if (workspace_require(call->db, workspace, err) < 0 ||
        !(sealed = vault_seal(call->service->vault, call->db, installer_fields,
                              OWNER(workspace, call->id), document, err)))
        return -1;
    return db_exec(call->db, err,
                   "INSERT INTO installer_models VALUES (?, ?, ?, ?)"
                   " ON CONFLICT DO UPDATE SET document = excluded.document",
                   workspace, call->id, sealed, clock_wall_ms());
}

const struct resource installer_resource = {
    .name = "installer_model",
    .fields = installer_fields,
    .load = load_model,
    .list_sql = "SELECT id, id AS cursor FROM installer_models WHERE workspace = ? AND id > ?"
                " ORDER BY id LIMIT ?",
    .save = save_model,
    .remove_sql = "DELETE FROM installer_models WHERE workspace = ? AND id = ?",
};
