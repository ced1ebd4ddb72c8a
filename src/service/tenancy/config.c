#include "alcove/service/tenancy/config.h"

#include <ctype.h>
#include <string.h>

#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/egress/egress_fields.h"
#include "alcove/sandbox/local/local.h"
#include "alcove/sandbox/remote/remote.h"
#include "alcove/service/tenancy/workspace.h"
#include <stdio.h>

#define DAY_S 86400
#define YEAR_S (366 * DAY_S)
#define ENV_MAX_BYTES (128 << 10)

/* clang-format off */
const char *const config_tool_names[] = {
    LANGUAGES(LANGUAGE_ROW_TOOL) "read_file", "write_file", "edit_file", "list_files", "view_image",
    "pull_link", "publish_file", "load_skill", "run_skill_script", "calculate", NULL};

int config_check_env(json_t **value, struct error *err)
{
    const char *allowed = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_";
    size_t total = 0;

    DOC_EACH_MEMBER (name, text, *value) {
        if (!*name || name[strspn(name, allowed)] || isdigit((unsigned char)*name))
            return error_field(err, name,
                               "is not a variable's name: use letters, digits and \"_\", and no "
                               "digit first");
        total += strlen(name) + json_string_length(text) + 2;
    }
    if (total > ENV_MAX_BYTES)
        return error_field(err, "", "must have at most %d bytes in all", ENV_MAX_BYTES);
    return 0;
}

/* clang-format off */
const struct field_group config_location_group = {1, "Where it runs", .page = "Connection"};
static const struct field_group
    network_group = {2, "Network", .page = "Connection",
                     .hint = "What code in its sandboxes may connect to."},
    template_group = {3, "Template", .page = "Template",
                      .hint = "The system and the libraries that a sandbox starts with."},
    env_group = {4, "Environment variables", .page = "Template"},
    size_group = {5, "Size of a sandbox", .page = "Runtime"},
    runs_group = {6, "Runs", .page = "Runtime"},
    tools_group = {7, "Tools", .page = "Runtime"},
    approval_group = {8, "Approval", .page = "Runtime"},
    idle_group = {9, "Idle sandboxes", .page = "Runtime"},
    persistence_group = {10, "Persistent workspace", .page = "Runtime"};
/* clang-format on */

#define IN(member) FIELD_IN(config, member)

static const struct field resource_fields[] = {
    FIELD("cpu_cores", NUMBER, "Processor time, in cores.", IN(resources.cpu_cores),
          .label = "Processor", .min = 0.01, .max = 1024, .fallback = "1"),
    FIELD("memory_mb", INT, "For all of its processes together.", IN(resources.memory_mb),
          .label = "Memory", .min = 16, .max = 4 << 20, .fallback = "1024"),
    FIELD("processes", INT, "Processes and threads.", IN(resources.processes), .label = "Processes",
          .min = 4, .max = 32768, .fallback = "256"),
    FIELD("disk_mb", INT, "Disk, for files and installed packages.", IN(resources.disk_mb),
          .label = "Disk", .min = 16, .max = 1 << 20, .fallback = "4096"),
    FIELD_END_AS("Resources"),
};

static const struct field persistence_fields[] = {
    FIELD("enabled", BOOL, "Keep /workspace until the conversation is deleted.",
          IN(persistence.enabled), .label = "Keep /workspace", .fallback = "false"),
    FIELD("on_idle", ENUM, "Whether an idle sandbox is freed or keeps its memory.",
          IN(persistence.on_idle), .label = "When idle",
          .choices = FIELD_CHOICES("destroy", "pause"),
          .choice_labels = FIELD_CHOICES("Free the sandbox", "Pause the sandbox"),
          .fallback = "\"destroy\""),
    FIELD("idle_s", NUMBER, "The idle time before it is freed or paused.", IN(persistence.idle_ms),
          .label = "Idle after", .min = 0.001, .max = YEAR_S, .fallback = "180"),
    FIELD("desktop_idle_s", NUMBER, "That idle time, once a desktop was used.",
          IN(persistence.desktop_idle_ms), .label = "With a desktop, idle after", .min = 0.001,
          .max = YEAR_S, .fallback = "900"),
    FIELD_END_AS("PersistentWorkspace"),
};

const struct field config_setting_fields[] = {
    FIELD("type", ENUM,
          "What runs the sandboxes: this host, or a service that speaks E2B's protocol.", IN(type),
          .label = "Type", .group = &config_location_group,
          .choices = FIELD_CHOICES(LOCAL_TYPE, REMOTE_TYPE),
          .choice_labels = FIELD_CHOICES("On this server", "E2B-compatible service"),
          .fallback = "\"local\""),
    FIELD("connection", OBJECT, "That service, for the type `e2b`.", IN(connection),
          .label = "Service", .group = &config_location_group, .fields = remote_connection_fields,
          .flags = FIELD_OPTIONAL),
    FIELD("template", STRING,
          "The root file system that sandboxes start from. For the type `e2b` it is the service's, "
          "and `base` by default.",
          IN(template), .label = "Template name", .group = &template_group,
          .hint = "`alcove template build` on the server adds one to those above.", .min = 1,
          .max = 256, .flags = FIELD_PRINTABLE, .fallback = "\"standard\""),
    FIELD("env", MAP, "Environment variables for every run, up to 128 KB in all.", IN(env),
          .label = "Environment variables", .group = &env_group,
          .hint = "For every run. Any code can print them, so keep keys in secrets.", .max = 256,
          .item = FIELD_ITEM(STRING, .max = 32768), .check = config_check_env, .fallback = "{}",
          .flags = FIELD_SEALED | FIELD_OPTIONAL),
    FIELD("timeout_s", NUMBER, "A run's time limit: both the default and the ceiling.",
          IN(timeout_s), .label = "Time limit", .group = &runs_group, .min = 0.001, .max = 600,
          .fallback = "120"),
    FIELD("skill_timeout_s", NUMBER, "The default and ceiling for a skill's script.",
          IN(skill_timeout_s), .label = "Time limit of a skill", .group = &runs_group, .min = 0.001,
          .max = 600, .fallback = "60"),
    FIELD("max_runs_per_turn", INT, "The most runs in one turn.", IN(max_runs_per_turn),
          .label = "Runs in a turn", .group = &runs_group, .min = 1, .max = 10000,
          .fallback = "16"),
    FIELD("ttl_s", NUMBER, "The idle time after which a sandbox is paused.", IN(ttl_ms),
          .label = "Pause when idle for", .group = &idle_group, .min = 0.001, .max = YEAR_S,
          .fallback = "300"),
    FIELD("busy_ttl_s", NUMBER,
          "The time after the last call for which programs that compute keep it from being idle.",
          IN(busy_ttl_ms), .label = "Let programs compute unattended for", .group = &idle_group,
          .max = YEAR_S, .fallback = "14400"),
    FIELD("idle_reclaim_s", NUMBER, "The idle time after which it is stopped, keeping its disk.",
          IN(idle_reclaim_ms), .label = "Stop when idle for", .group = &idle_group, .min = 0.001,
          .max = YEAR_S, .fallback = "1800"),
    FIELD("delete_paused_after_h", NUMBER,
          "The time after pausing at which its disk is deleted; 0 means never.",
          IN(delete_paused_after_h), .label = "Delete the disk after", .group = &idle_group,
          .max = 87840, .fallback = "168"),
    FIELD("terminal_idle_s", NUMBER, "The idle time after which a terminal closes.",
          IN(terminal_idle_ms), .label = "Close a terminal after", .group = &idle_group,
          .min = 0.001, .max = YEAR_S, .fallback = "900"),
    FIELD("end_processes_with_turn", BOOL, "End background processes when their turn ends.",
          IN(end_processes_with_turn), .label = "End processes with their turn",
          .group = &runs_group, .order = 1, .fallback = "false"),
    FIELD("persistent_workspace", OBJECT, "Keeping /workspace on separate storage.",
          .label = "Persistent workspace", .group = &persistence_group,
          .fields = persistence_fields),
    FIELD("resources", OBJECT, "The limits of one sandbox.", IN(resources.doc),
          .label = "Resources", .group = &size_group, .fields = resource_fields),
    FIELD("network", OBJECT, "What a sandbox may reach.", IN(network), .label = "Network policy",
          .group = &network_group, .fields = egress_fields_sandbox),
    FIELD("approval", ENUM, "Which commands wait for the user's approval.", IN(approval),
          .label = "Ask before running", .group = &approval_group,
          .choices = FIELD_CHOICES("never", "risky", "always"),
          .choice_labels = FIELD_CHOICES("Never", "Risky commands", "Every command"),
          .fallback = "\"never\""),
    FIELD("approval_timeout_s", NUMBER, "The time after which an unanswered approval is denied.",
          IN(approval_timeout_ms), .label = "Wait for approval for", .group = &approval_group,
          .min = 0.001, .max = 7 * DAY_S, .fallback = "600"),
    FIELD("disabled_tools", LIST, "The tools that a model is not offered, and can't call.",
          IN(disabled_tools), .label = "Disabled tools", .group = &tools_group, .max = 100,
          .item = FIELD_ITEM(ENUM, .choices = config_tool_names), .fallback = "[]"),
    FIELD("skill_rollout", ENUM, "When conversations get a change of skills.", IN(skill_rollout),
          .label = "Changed skills reach", .group = &runs_group,
          .choices = FIELD_CHOICES("next_turn", "new_conversations"),
          .choice_labels = FIELD_CHOICES("The next turn", "New conversations only"),
          .fallback = "\"next_turn\""),
    FIELD_END,
};

static const struct field effective_fields[] = {
    FIELD_INCLUDE(config_setting_fields),
    FIELD_COLUMN(config, id, ID, .flags = FIELD_OPTIONAL),
    FIELD_COLUMN(config, name, STRING, .flags = FIELD_OPTIONAL),
    FIELD_COLUMN(config, serial, INT, .flags = FIELD_OPTIONAL),
    FIELD("image", MAP, "", IN(skill_set), .flags = FIELD_OPTIONAL),
    FIELD_END,
};

struct config *config_new(json_t *doc, struct error *err)
{
    AUTO_CONFIG struct config *config = NEW(struct config);

    config->refs = 1;
    config->doc = doc;
    return field_bind(effective_fields, doc, config, err) < 0 ? NULL : TAKE(config);
}

struct config *config_from_settings(const json_t *settings, struct error *err)
{
    json_t *doc = field_show(config_setting_fields, settings, FIELD_VIEW_INTERNAL);

    for (const char *const *key = FIELD_CHOICES("id", "name", "serial"); *key; key++)
        json_object_set(doc, *key, doc_get(settings, *key));
    return config_new(doc, err);
}

struct config *config_with(const struct config *config, const char *name, json_t *value,
                           struct error *err)
{
    json_t *doc = json_copy(config->doc);

    json_object_set_new(doc, name, value);
    return config_new(doc, err);
}

struct config *config_ref(struct config *config)
{
    if (config)
        config->refs++;
    return config;
}

void config_unref(struct config *config)
{
    if (config && --config->refs == 0) {
        json_decref(config->doc);
        free(config);
    }
}

int config_check_settings(json_t **document, struct error *err)
{
    bool is_remote = text_equal(doc_text(*document, "type"), REMOTE_TYPE);
    AUTO_JSON json_t *settings = NULL;

    if (is_remote && !doc_get(*document, "template"))
        doc_set_text(*document, "template", REMOTE_TEMPLATE);
    settings = field_show(config_setting_fields, *document, FIELD_VIEW_INTERNAL);
    return is_remote ? node_settings_check(settings, config_setting_fields, err)
                     : local_check_settings(settings, err);
}

char *config_base(const struct config *config)
{
    const char *url = doc_text(config->connection, "url");

    return mem_printf("%s%s%s", url ? url : "", url ? " " : "", config->template);
}

int config_check_binding(const struct service *service, struct db *db, const char *workspace,
                         struct reference which, struct error *err)
{
    AUTO_CONFIG struct config *config = NULL;
    int found = which.id ? config_load(service, db, workspace, which, &config, err) : 0;

    if (found <= 0 || service->driver->ops->check_config(service->driver, config, true, err) == 0)
        return found;
    return text_equal(err->code, SANDBOX_NOT_BINDABLE) ? -1 : 0;
}

int config_check_default_network(const struct service *service, const json_t *network,
                                 struct error *err)
{
    AUTO_CONFIG struct config *config = NULL;
    struct error cause;

    if (!network || !doc_bool(service->options, "system_default.enabled"))
        return 0;
    config = config_with(service->system_default, "network",
                         field_show(egress_fields_sandbox, network, FIELD_VIEW_INTERNAL), err);
    if (!config)
        return -1;
    if (service->driver->ops->check_config(service->driver, config, false, &cause) == 0 ||
        !text_starts(cause.field, "network"))
        return 0;
    error_fill_field(err, "", "system_default_%s", cause.detail);
    snprintf(err->field, sizeof(err->field), "system_default_%.128s", cause.field);
    return -1;
}

/* Gives 1. `network` takes the place of the document's, unless it is NULL. */
static int make_effective(const json_t *document, struct reference which, const json_t *network,
                          struct config **config, struct error *err)
{
    json_t *doc = field_show(config_setting_fields, document, FIELD_VIEW_INTERNAL);
    const char *name = doc_text(document, "name");

    doc_set_text(doc, "id", which.id);
    doc_set_text(doc, "name", name ? name : which.id);
    doc_set_int(doc, "serial", which.serial);
    if (network)
        json_object_set_new(doc, "network",
                            field_show(egress_fields_sandbox, network, FIELD_VIEW_INTERNAL));
    return (*config = config_new(doc, err)) ? 1 : -1;
}

static int load_system_default(const struct service *service, struct db *db, const char *workspace,
                               struct config **config, struct error *err)
{
    AUTO_JSON json_t *row = NULL;
    const json_t *network;

    if (!doc_bool(service->options, "system_default.enabled"))
        return 0;
    if (db_row(db, &row, err,
               "SELECT w.document AS workspace, s.document AS company FROM workspaces w, settings s"
               " WHERE w.id = ?",
               workspace) < 0)
        return -1;
    if (!row)
        return 0;
    if (workspace_unseal(service, workspace, doc_get(row, "workspace"), err) < 0 ||
        workspace_unseal_company(service, doc_get(row, "company"), err) < 0)
        return -1;
    network = doc_get(row, "workspace.system_default_network");
    if (!network)
        network = doc_get(row, "company.system_default_network");
    return make_effective(doc_get(service->options, "system_default"),
                          (struct reference){CONFIG_SYSTEM_DEFAULT, 0}, network, config, err);
}

int config_load(const struct service *service, struct db *db, const char *workspace,
                struct reference which, struct config **config, struct error *err)
{
    AUTO_JSON json_t *row = NULL;
    int found;

    if (text_equal(which.id, CONFIG_SYSTEM_DEFAULT))
        return load_system_default(service, db, workspace, config, err);
    found = db_row(db, &row, err,
                   "SELECT serial, document FROM configs"
                   " WHERE workspace = ? AND id = ? AND ? IN (0, serial)",
                   workspace, which.id, which.serial);
    if (found <= 0)
        return found;
    if (vault_unseal(service->vault, config_setting_fields, CONFIG_OWNER(workspace, which.id),
                     doc_get(row, "document"), err) < 0)
        return -1;
    which.serial = doc_int(row, "serial");
    return make_effective(doc_get(row, "document"), which, NULL, config, err);
}

bool config_frees_when_idle(const struct config *config)
{
    return config->persistence.enabled && text_equal(config->persistence.on_idle, "destroy");
}

int64_t config_idle_ms(const struct config *config, bool desktop_used)
{
    return desktop_used ? config->persistence.desktop_idle_ms : config->persistence.idle_ms;
}

int config_check_tool(const struct config *config, const char *tool, struct error *err)
{
    if (!tool || !doc_contains(config->disabled_tools, tool))
        return 0;
    return error_set(err, ERROR_FORBIDDEN, "tool_disabled",
                     "an administrator has left the tool \"%s\" out (disabled_tools)", tool);
}
