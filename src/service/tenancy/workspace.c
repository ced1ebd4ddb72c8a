#include "alcove/service/tenancy/workspace.h"

#include "alcove/base/clock.h"
#include "alcove/egress/egress_fields.h"
#include "alcove/service/lifecycle/capacity.h"
#include "alcove/service/tenancy/config.h"
#include "alcove/service/tenancy/conversation.h"
#include "service/lifecycle/reconfigure.h"

#define COMPANY_OWNER VAULT_OWNER("settings")
#define WORKSPACE_OWNER(id) VAULT_OWNER("workspaces", id)

const struct field workspace_company_fields[] = {
    FIELD("run_code", BOOL, "The company's switch for running code.", .fallback = "true"),
    FIELD("system_default_network", OBJECT,
          "The system default's network policy; null follows the daemon's configuration file.",
          .fields = egress_fields_sandbox, .flags = FIELD_NULLABLE),
    FIELD("pull_network", OBJECT, "Where the daemon may pull links from.",
          .fields = egress_fields_pull),
    FIELD_END_AS("Settings"),
};

const struct field workspace_fields[] = {
    FIELD("id", ID, "The workspace's id.", .flags = FIELD_READ_ONLY),
    FIELD("name", STRING, "What people call it.", .max = 256,
          .flags = FIELD_NULLABLE | FIELD_PRINTABLE),
    FIELD("run_code", BOOL, "Overrides the company's switch; null follows it.",
          .flags = FIELD_NULLABLE | FIELD_ADMIN_ONLY),
    FIELD("system_default_network", OBJECT,
          "The system default's network policy in this workspace; null follows the company.",
          .fields = egress_fields_sandbox, .flags = FIELD_NULLABLE | FIELD_ADMIN_ONLY),
    FIELD("capacity", OBJECT,
          "Its share of the host; null follows the daemon's configuration file.",
          .fields = capacity_workspace_fields, .flags = FIELD_ADMIN_ONLY),
    FIELD("created_at", TIME, "When it was made.", .flags = FIELD_READ_ONLY),
    FIELD_END_AS("Workspace"),
};

const struct field workspace_feature_fields[] = {
    FIELD("run_code", BOOL, "The workspace's own switch for running code.", .fallback = "true"),
    FIELD("code_channels", LIST, "The channels that may run code.", .max = 64,
          .item = FIELD_ITEM(STRING, .check = caller_check_channel), .fallback = "[\"account\"]"),
    FIELD("effective", BOOL, "Whether code is on, by this switch and those above it.",
          .flags = FIELD_READ_ONLY),
    FIELD("locked", BOOL, "Whether the system administrators have turned code off here.",
          .flags = FIELD_READ_ONLY),
    FIELD_END_AS("Features"),
};

int workspace_not_found(const char *id, struct error *err)
{
    return error_set(err, ERROR_NOT_FOUND, "workspace_not_found", "there is no workspace \"%s\"",
                     id);
}

int workspace_require(struct db *db, const char *id, struct error *err)
{
    int64_t one;
    int found = db_int(db, &one, err, "SELECT 1 FROM workspaces WHERE id = ?", id);

    return found == 0 ? workspace_not_found(id, err) : found;
}

void workspace_read_switches(const json_t *row, const char *channel, struct run_rules_facts *facts)
{
    AUTO_JSON json_t *company =
        field_show(workspace_company_fields, doc_get(row, "company"), FIELD_VIEW_INTERNAL);
    AUTO_JSON json_t *features =
        field_show(workspace_feature_fields, doc_get(row, "features"), FIELD_VIEW_INTERNAL);
    const json_t *override = doc_get(row, "workspace.run_code");

    facts->company_on = doc_bool(company, "run_code");
    facts->override = RUN_RULES_FOLLOW;
    if (override)
        facts->override = json_is_true(override) ? RUN_RULES_FORCE_ON : RUN_RULES_FORCE_OFF;
    facts->workspace_on = doc_bool(features, "run_code");
    facts->channel_allowed = doc_contains(doc_get(features, "code_channels"), channel);
}

int workspace_unseal_company(const struct service *service, json_t *document, struct error *err)
{
    return vault_unseal(service->vault, workspace_company_fields, COMPANY_OWNER, document, err);
}

int workspace_unseal(const struct service *service, const char *id, json_t *document,
                     struct error *err)
{
    return vault_unseal(service->vault, workspace_fields, WORKSPACE_OWNER(id), document, err);
}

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
                                          COMPANY_OWNER, document, err);

    if (!sealed || check_default_network(call, row, document, err) < 0)
        return -1;
    return db_exec(call->db, err, "UPDATE settings SET document = ?", sealed);
}

/* The company's settings have no id, and reach every workspace. */
static int follow_system_default(const struct resource_call *call, const json_t *row,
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
    .saved = follow_system_default,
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
    .saved = follow_system_default,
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
        return found < 0 ? -1 : workspace_not_found(call->caller->workspace, err);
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
