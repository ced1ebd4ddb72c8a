#include "alcove/service/tenancy/workspace.h"

#include "alcove/egress/egress_fields.h"

const struct field workspace_company_fields[] = {
    FIELD("run_code", BOOL, "The company's switch for running code.", .fallback = "true"),
    FIELD("system_default_network", OBJECT,
          "The system default's network policy; null follows the daemon's configuration file.",
          .fields = egress_fields_sandbox, .flags = FIELD_NULLABLE),
    FIELD("pull_network", OBJECT, "Where the daemon may pull links from.",
          .fields = egress_fields_pull),
    FIELD_END_AS("Settings"),
};

const struct field workspace_capacity_fields[] = {
    FIELD("sandboxes", INT, "Running or paused at one time.", .min = 1, .max = 4000,
          .flags = FIELD_NULLABLE),
    FIELD("memory_mb", INT, "Memory that they use together.", .min = 16,
          .max = WORKSPACE_MAX_CAPACITY_MB, .flags = FIELD_NULLABLE),
    FIELD("disk_mb", INT, "Disks, snapshots, attachments, artifacts and saved workspaces.",
          .min = 1, .max = WORKSPACE_MAX_CAPACITY_MB, .flags = FIELD_NULLABLE),
    FIELD_END_AS("WorkspaceCapacity"),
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
          .fields = workspace_capacity_fields, .flags = FIELD_ADMIN_ONLY),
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

int workspace_require(struct db *db, const char *id, struct error *err)
{
    int64_t one;
    int found = db_int(db, &one, err, "SELECT 1 FROM workspaces WHERE id = ?", id);

    return found == 0 ? caller_workspace_not_found(id, err) : found;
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
    return vault_unseal(service->vault, workspace_company_fields, WORKSPACE_COMPANY_OWNER, document,
                        err);
}

int workspace_unseal(const struct service *service, const char *id, json_t *document,
                     struct error *err)
{
    return vault_unseal(service->vault, workspace_fields, WORKSPACE_OWNER(id), document, err);
}
