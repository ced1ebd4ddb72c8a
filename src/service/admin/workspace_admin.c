#include "alcove/service/admin/workspace_admin.h"

#include "alcove/service/lifecycle/conversation_admin.h"
#include "alcove/service/tenancy/config.h"
#include "alcove/service/tenancy/workspace.h"
#include "service/lifecycle/reconfigure.h"

static int load_company(const struct resource_call *call, json_t **row, struct error *err)
{
    int found = db_row(call->db, row, err, "SELECT document FROM settings");

    if (found > 0 && workspace_unseal_company(call->service, doc_get(*row, "document"), err) < 0)
        return -1;
    return found;
}

static int check_default_network(const struct resource_call *call, const json_t *row,
                                 const json_t *document, struct error *err)
{
    const json_t *network = doc_get(document, "system_default_network");

    if (json_equal(network, doc_get(row, "document.system_default_network")))
        return 0;
    return config_check_default_network(call->service, network, err);
}

static int save_company(const struct resource_call *call, const json_t *row, const json_t *document,
                        struct error *err)
{
    AUTO_JSON json_t *sealed = vault_seal(call->service->vault, call->db, workspace_company_fields,
                                          WORKSPACE_COMPANY_OWNER, document, err);

    if (!sealed || check_default_network(call, row, document, err) < 0)
        return -1;
    return db_exec(call->db, err, "UPDATE settings SET document = ?", sealed);
}

/* The company's settings have no id, and reach every workspace. */
static int apply_system_default(const struct resource_call *call, const json_t *row,
                                struct error *err)
{
    (void)err;
    reconfigure_live(call->service, doc_text(row, "id"), CONFIG_SYSTEM_DEFAULT);
    return 0;
}

const struct resource workspace_company_resource = {
    .name = "settings",
    .fields = workspace_company_fields,
    .load = load_company,
    .save = save_company,
    .saved = apply_system_default,
};

static int load_workspace(const struct resource_call *call, json_t **row, struct error *err)
{
    int found = db_row(call->db, row, err,
                       "SELECT id, document, created_at FROM workspaces WHERE id = ?", call->id);

    if (found > 0 && workspace_unseal(call->service, call->id, doc_get(*row, "document"), err) < 0)
        return -1;
    return found;
}

static json_t *list_workspaces(const struct resource_call *call, struct error *err)
{
    if (!call->caller->spans_all)
        return db_rows(call->db, err,
                       "SELECT id, id AS cursor FROM workspaces WHERE id = ? AND id > ?",
                       call->caller->workspace, call->page->after);
    return db_rows(call->db, err,
                   "SELECT id, id AS cursor FROM workspaces WHERE id > ? ORDER BY id LIMIT ?",
                   call->page->after, call->page->fetch);
}

static int save_workspace(const struct resource_call *call, const json_t *row,
                          const json_t *document, struct error *err)
{
    AUTO_JSON json_t *sealed = vault_seal(call->service->vault, call->db, workspace_fields,
                                          WORKSPACE_OWNER(call->id), document, err);

    if (!sealed || check_default_network(call, row, document, err) < 0)
        return -1;
    if (!call->caller->spans_all)
        return error_set(err, ERROR_FORBIDDEN, "forbidden",
                         "only a key that spans all workspaces may make or rename one");
    return db_exec(call->db, err,
                   "INSERT INTO workspaces (id, document, created_at) VALUES (?, ?, ?)"
                   " ON CONFLICT DO UPDATE SET document = excluded.document",
                   call->id, sealed, clock_wall_ms());
}

static int remove_workspace(const struct resource_call *call, const json_t *row, struct error *err)
{
    (void)row;
    return db_exec(call->db, err, "DELETE FROM workspaces WHERE id = ?", call->id);
}

const struct resource workspace_resource = {
    .name = "workspace",
    .fields = workspace_fields,
    .load = load_workspace,
    .list = list_workspaces,
    .save = save_workspace,
    .saved = apply_system_default,
    .remove = remove_workspace,
    .removed = conversation_free_deleted,
};

static int load_features(const struct resource_call *call, json_t **row, struct error *err)
{
    struct run_rules_facts facts = {0};
    int found = db_row(call->db, row, err,
                       "SELECT s.document AS company, w.document AS workspace, w.features"
                       " FROM settings s, workspaces w WHERE w.id = ?",
                       call->caller->workspace);

    if (found <= 0)
        return found < 0 ? -1 : caller_workspace_not_found(call->caller->workspace, err);
    workspace_read_switches(*row, "", &facts);
    json_object_set(*row, "document", doc_get(*row, "features"));
    json_object_set_new(*row, "locked", json_boolean(!run_rules_permitted(&facts)));
    json_object_set_new(*row, "effective",
                        json_boolean(run_rules_permitted(&facts) && facts.workspace_on));
    return 1;
}

static bool is_off(const json_t *features)
{
    return doc_get(features, "run_code") == json_false();
}

static int save_features(const struct resource_call *call, const json_t *row,
                         const json_t *document, struct error *err)
{
    bool turns_on = doc_bool(call->input, "run_code") ||
                    (is_off(doc_get(row, "document")) && !is_off(document));

    if (turns_on && doc_bool(row, "locked"))
        return error_set(err, ERROR_FORBIDDEN, "code_execution_off",
                         "run_code can't be turned on here: the system administrators have turned "
                         "code off for this workspace, and only they can lift that");
    return db_exec(call->db, err, "UPDATE workspaces SET features = ? WHERE id = ?", document,
                   call->caller->workspace);
}

const struct resource workspace_feature_resource = {
    .name = "features",
    .fields = workspace_feature_fields,
    .load = load_features,
    .save = save_features,
};
