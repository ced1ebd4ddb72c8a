#include "alcove/service/tenancy/workspace.h"

#include "alcove/egress/egress_fields.h"

/* clang-format off */
static const struct field_group
    workspace_group = {1, .title = "Workspace"},
    code_group = {2, .title = "Running code"},
    channels_group = {3, .title = "Channels"},
    company_network_group = {4, "The system default, in the company", .page = "Network",
                             .hint = "What its sandboxes reach in every workspace."},
    own_network_group = {5, "The system default, in this workspace", .page = "Network",
                         .hint = "It takes the place of the company's in {workspace}."},
    pull_group = {6, "Links that the server downloads", .page = "Network",
                  .hint = "Where skills and attachments may be fetched from."};
/* clang-format on */

const struct field workspace_company_fields[] = {
    FIELD("run_code", BOOL, "The company's switch for running code.",
          .label = "Run code in the company", .group = &code_group,
          .hint = "For every workspace that follows the company. Turning it off refuses new runs "
                  "at once, and ends none.",
          .fallback = "true"),
    FIELD("system_default_network", OBJECT,
          "The system default's network policy; null follows the daemon's configuration file.",
          .label = "Network policy", .group = &company_network_group,
          .placeholder = "Otherwise the server's configuration file decides.",
          .fields = egress_fields_sandbox, .flags = FIELD_NULLABLE),
    FIELD("pull_network", OBJECT, "Where the daemon may pull links from.",
          .label = "Network policy", .group = &pull_group, .fields = egress_fields_pull),
    FIELD_END_AS("Settings"),
};

const struct field workspace_capacity_fields[] = {
    FIELD("sandboxes", INT, "Running or paused at one time.", .label = "Sandboxes at one time",
          .hint = "", .placeholder = "No limit of its own", .example = "200", .min = 1,
          .max = WORKSPACE_MAX_SANDBOXES, .flags = FIELD_NULLABLE),
    FIELD("memory_mb", INT, "Memory that they use together.", .label = "Memory", .hint = "",
          .placeholder = "No limit of its own", .example = "8192", .min = 16,
          .max = WORKSPACE_MAX_CAPACITY_MB, .flags = FIELD_NULLABLE),
    FIELD("disk_mb", INT, "Disks, snapshots, attachments, artifacts and saved workspaces.",
          .label = "Storage", .hint = "", .placeholder = "No limit of its own", .example = "50000",
          .min = 1, .max = WORKSPACE_MAX_CAPACITY_MB, .flags = FIELD_NULLABLE),
    FIELD_END_AS("WorkspaceCapacity"),
};

const struct field workspace_fields[] = {
    FIELD("id", ID, "The workspace's id.", .flags = FIELD_READ_ONLY),
    FIELD("name", STRING, "What people call it.", .label = "Name", .group = &workspace_group,
          .hint = "What people see.", .max = 256, .flags = FIELD_NULLABLE | FIELD_PRINTABLE),
    FIELD("run_code", BOOL, "Overrides the company's switch; null follows it.",
          .label = "Running code", .group = &code_group,
          .choice_labels = FIELD_CHOICES("Always on", "Always off"),
          .placeholder = "Follow the company", .flags = FIELD_NULLABLE | FIELD_ADMIN_ONLY),
    FIELD("system_default_network", OBJECT,
          "The system default's network policy in this workspace; null follows the company.",
          .label = "Network policy", .group = &own_network_group,
          .placeholder = "Otherwise it follows the company.", .fields = egress_fields_sandbox,
          .flags = FIELD_NULLABLE | FIELD_ADMIN_ONLY),
    FIELD("capacity", OBJECT,
          "Its share of the host; null follows the daemon's configuration file.",
          .label = "Capacity", .group = &workspace_group, .fields = workspace_capacity_fields,
          .flags = FIELD_ADMIN_ONLY),
    FIELD("created_at", TIME, "When it was made.", .flags = FIELD_READ_ONLY),
    FIELD_END_AS("Workspace"),
};

const struct field workspace_feature_fields[] = {
    FIELD("run_code", BOOL, "The workspace's own switch for running code.", .label = "Run code",
          .group = &code_group,
          .hint = "Agents run code and skills in a sandbox, to analyse files and to make charts "
                  "and documents. While it is off, existing files stay readable.",
          .fallback = "true"),
    FIELD("code_channels", LIST, "The channels that may run code.",
          .label = "Channels that may run code", .group = &channels_group,
          .hint = "One a line. `account` is people who are signed in; a chat product may also name "
                  "`api`, `widget`, `teams` or its own.",
          .max = 64, .item = FIELD_ITEM(STRING, .check = caller_check_channel),
          .fallback = "[\"account\"]"),
    FIELD("effective", BOOL, "Whether code is on, by this switch and those above it.",
          .flags = FIELD_READ_ONLY),
    FIELD("locked", BOOL, "Whether the system administrators have turned code off here.",
          .flags = FIELD_READ_ONLY),
    FIELD_END_AS("Features"),
};

int workspace_require(struct db *db, const char *id, struct error *err)
{
    int found = db_exists(db, err, "SELECT 1 FROM workspaces WHERE id = ?", id);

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
    facts->override = RUN_RULES_INHERIT;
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
