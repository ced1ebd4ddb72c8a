#include "alcove/service/admin/config_admin.h"

#include "alcove/base/text.h"
#include "alcove/service/install/installation.h"
#include "alcove/service/tenancy/config.h"
#include "alcove/service/tenancy/workspace.h"
#include "service/core/wakeup.h"
#include "service/lifecycle/reconfigure.h"

const struct field config_admin_fields[] = {
    FIELD("id", ID, "The configuration's id.", .flags = FIELD_READ_ONLY),
    FIELD("name", STRING, "What people see when they choose one; by default, its id.",
          .label = "Name", .group = &config_location_group, .min = 1, .max = 256,
          .flags = FIELD_PRINTABLE),
    FIELD_INCLUDE(config_setting_fields, .flags = FIELD_ADMIN_ONLY),
    FIELD("read_only", BOOL, "True of the system default, which the daemon's own file sets.",
          .flags = FIELD_READ_ONLY | FIELD_ADMIN_ONLY, .fallback = "false"),
    FIELD("warnings", LIST, "The settings that were changed, but have no effect.",
          .item = FIELD_ITEM(STRING), .flags = FIELD_READ_ONLY | FIELD_ADMIN_ONLY),
    FIELD("created_at", TIME, "When it was made; null for the system default.",
          .flags = FIELD_READ_ONLY | FIELD_ADMIN_ONLY | FIELD_NULLABLE),
    FIELD_END_AS("Config"),
};

/* These do nothing unless the workspace is persistent. */
static const char *const persistent_settings[] = {"persistent_workspace.on_idle",
                                                  "persistent_workspace.idle_s",
                                                  "persistent_workspace.desktop_idle_s"};

#define NAMED_IN_REFUSAL 100

/* The conversations of a workspace with a sandbox of the configuration that now has this id. */
#define HOLDERS                                                               \
    " FROM conversations c JOIN sandboxes ON sandboxes.conversation = serial" \
    " WHERE workspace = ? AND config = ? AND config_serial IN"                \
    " (0, (SELECT serial FROM configs WHERE workspace = c.workspace AND id = c.config))"

static bool is_system_default(const struct resource_call *call)
{
    return text_equal(call->id, CONFIG_SYSTEM_DEFAULT);
}

static int load_config(const struct resource_call *call, json_t **row, struct error *err)
{
    const char *workspace = call->caller->workspace;
    AUTO_CONFIG struct config *effective = NULL;
    int found;

    if (is_system_default(call)) {
        found = config_load(call->service, call->db, workspace, (struct reference){.id = call->id},
                            &effective, err);
        if (found > 0)
            *row = json_pack("{s:O, s:b}", "document", effective->doc, "read_only", true);
        return found;
    }
    found = db_row(call->db, row, err,
                   "SELECT serial, id, id AS name, document, created_at FROM configs"
                   " WHERE workspace = ? AND id = ?",
                   workspace, call->id);
    if (found > 0 &&
        vault_unseal(call->service->vault, config_setting_fields, CONFIG_OWNER(workspace, call->id),
                     doc_get(*row, "document"), err) < 0)
        return -1;
    return found;
}

/* The system default first, and then from the oldest, which is also their order of preference. */
static json_t *list_configs(const struct resource_call *call, struct error *err)
{
    return db_rows(call->db, err,
                   "SELECT ? AS id, 0 AS cursor WHERE ? UNION ALL"
                   " SELECT id, serial FROM configs WHERE workspace = ? AND serial > ?"
                   " ORDER BY cursor LIMIT ?",
                   CONFIG_SYSTEM_DEFAULT,
                   !*call->page->after &&
                       doc_bool(call->service->options, "system_default.enabled"),
                   call->caller->workspace, call->page->after_number, call->page->fetch);
}

static bool differs(const json_t *one, const json_t *other, const char *setting)
{
    const json_t *a = doc_get(one, setting), *b = doc_get(other, setting);

    return a != b && !json_equal(a, b);
}

static json_t *list_warnings(const json_t *shown)
{
    AUTO_JSON json_t *defaults = field_show(config_setting_fields, NULL, FIELD_VIEW_ADMIN);
    json_t *warnings = json_array();

    if (doc_bool(shown, "persistent_workspace.enabled"))
        return warnings;
    for (size_t i = 0; i < COUNT_OF(persistent_settings); i++)
        if (differs(shown, defaults, persistent_settings[i]))
            json_array_append_new(warnings, json_sprintf("%s: persistent_workspace.enabled is off",
                                                         persistent_settings[i]));
    return warnings;
}

static void present_config(const struct resource_call *call, json_t *shown)
{
    if (caller_view(call->caller) == FIELD_VIEW_ADMIN)
        json_object_set_new(shown, "warnings", list_warnings(shown));
    if (is_system_default(call)) {
        json_object_del(shown, "env");
        json_object_del(shown, "connection");
    }
}

/* Runs in the transaction that would delete the configuration or change its driver. */
static int refuse_while_in_use(const struct resource_call *call, struct error *err)
{
    AUTO_JSON json_t *row = NULL;

    if (db_row(
            call->db, &row, err,
            "SELECT count(*) AS count, json_group_array(id) FILTER (WHERE place <= ?) AS ids FROM"
            " (SELECT id, row_number() OVER (ORDER BY id) AS place" HOLDERS
            " AND state IN ('running', 'paused'))",
            NAMED_IN_REFUSAL, call->caller->workspace, call->id) < 0)
        return -1;
    if (doc_int(row, "count") == 0)
        return 0;
    json_object_set_new(call->problem, "conversations", json_loads(doc_text(row, "ids"), 0, NULL));
    return error_set(err, ERROR_CONFLICT, "config_in_use",
                     "%d conversations have a sandbox of this configuration running or paused; "
                     "stop or delete them first: %s",
                     (int)doc_int(row, "count"), doc_text(row, "ids"));
}

json_t *config_admin_instances(struct db *db, const char *workspace, const struct config *config,
                               bool is_fallback, const struct page *page, struct error *err)
{
    const char *id = config->id;
    AUTO_JSON json_t *agents =
        db_rows(db, err,
                "SELECT id FROM agents WHERE workspace = ? AND config_serial = ?"
                " AND ifnull(document ->> 'config', ?) = ? ORDER BY id",
                workspace, config->serial, is_fallback ? id : NULL, id);
    json_t *rows =
        !agents ? NULL
                : db_rows(db, err,
                          "SELECT id AS conversation, user, agent, state, id AS cursor" HOLDERS
                          " AND state <> 'none' AND id > ? ORDER BY id LIMIT ?",
                          workspace, id, page->after, page->fetch);
    json_t *instances = rows ? page_finish(page, rows) : NULL, *names = json_array();

    DOC_EACH (agent, agents)
        json_array_append(names, doc_get(agent, "id"));
    json_object_set_new(instances, "agents", names);
    return instances;
}

/* Sandboxes that exist depend on its type and its connection. */
static bool changes_driver(const json_t *old, const json_t *document)
{
    AUTO_JSON json_t *before = field_show(config_setting_fields, old, FIELD_VIEW_INTERNAL);
    AUTO_JSON json_t *after = field_show(config_setting_fields, document, FIELD_VIEW_INTERNAL);

    return differs(before, after, "type") || differs(before, after, "connection");
}

static int refuse_system_default(struct error *err)
{
    return error_set(err, ERROR_FORBIDDEN, "config_read_only",
                     "the system default is set in the daemon's configuration file; only its "
                     "network can be set here, as system_default_network of the company or of a "
                     "workspace");
}

static int check_connection(const struct resource_call *call, const json_t *old,
                            const json_t *document, struct error *err)
{
    /* Or a stored key could be read, by having it sent to a server of one's own. */
    if (doc_get(old, "connection.key") && doc_get(document, "connection.key") &&
        !doc_get(call->input, "connection.key") &&
        (differs(old, document, "connection.url") ||
         differs(old, document, "connection.sandbox_url")))
        return error_field(err, "connection.key", "give connection.key again with a new address");
    return 0;
}

static int vet(const struct resource_call *call, const json_t *document, struct error *err)
{
    AUTO_CONFIG struct config *settings = config_from_settings(document, err);
    struct driver *driver = call->service->driver;
    int binds = db_exists(call->db, err,
                          "SELECT 1 FROM secrets WHERE workspace = ? AND config = ?"
                          " AND json_array_length(document, '$.hosts')",
                          call->caller->workspace, call->id);

    return !settings || binds < 0 ? -1 : driver->ops->check_config(driver, settings, binds, err);
}

json_t *config_admin_templates(struct resource_call *call, struct error *err)
{
    struct driver *driver = call->service->driver;
    AUTO_JSON json_t *row = NULL, *draft = NULL;
    AUTO_CONFIG struct config *settings = NULL;

    if (load_config(call, &row, err) < 0 ||
        !(draft = field_apply(config_admin_fields, FIELD_PATCH,
                              is_system_default(call) ? NULL : doc_get(row, "document"),
                              call->input, err)) ||
        check_connection(call, doc_get(row, "document"), draft, err) < 0)
        return NULL;
    settings =
        config_from_settings(is_system_default(call) ? doc_get(row, "document") : draft, err);
    return settings ? driver->ops->templates(driver, settings, err) : NULL;
}

static int save_config(const struct resource_call *call, const json_t *row, const json_t *given,
                       struct error *err)
{
    int64_t serial = doc_int(row, "serial");
    AUTO_JSON json_t *document = json_copy((json_t *)given), *sealed = NULL;

    if (is_system_default(call))
        return refuse_system_default(err);
    if (!row && workspace_require(call->db, call->caller->workspace, err) < 0)
        return -1;
    if (config_check_settings(&document, err) < 0)
        return error_field(err, err->field, "%s %s", err->field, err->detail);
    if (check_connection(call, doc_get(row, "document"), document, err) < 0 ||
        vet(call, document, err) < 0)
        return -1;
    sealed = vault_seal(call->service->vault, call->db, config_setting_fields,
                        CONFIG_OWNER(call->caller->workspace, call->id), document, err);
    if (!sealed)
        return -1;
    if (!row)
        return db_exec(
            call->db, err,
            "INSERT INTO configs (workspace, id, document, created_at) VALUES (?, ?, ?, ?)",
            call->caller->workspace, call->id, sealed, clock_wall_ms());
    if (changes_driver(doc_get(row, "document"), document) && refuse_while_in_use(call, err) < 0)
        return -1;
    return db_exec(call->db, err, "UPDATE configs SET document = ? WHERE serial = ?", sealed,
                   serial);
}

static int apply_saved(const struct resource_call *call, const json_t *row, struct error *err)
{
    AUTO_CONFIG struct config *settings = config_from_settings(doc_get(row, "document"), err);
    AUTO_FREE char *base = settings ? config_base(settings) : NULL;

    reconfigure_live(call->service, call->caller->workspace, call->id);
    wakeup_all(call->service, 0); /* another `skill_rollout` may let skill sets go */
    return base ? installation_redo(call, doc_int(row, "serial"), base, err) : -1;
}

static int collect_skill_sets(const struct resource_call *call, struct error *err)
{
    (void)err;
    wakeup_all(call->service, 0);
    return 0;
}

static int remove_config(const struct resource_call *call, const json_t *row, struct error *err)
{
    if (is_system_default(call))
        return refuse_system_default(err);
    if (refuse_while_in_use(call, err) < 0)
        return -1;
    return db_exec(call->db, err, "DELETE FROM configs WHERE serial = ?", doc_int(row, "serial"));
}

const struct resource config_admin_resource = {
    .name = "config",
    .fields = config_admin_fields,
    .load = load_config,
    .list = list_configs,
    .present = present_config,
    .save = save_config,
    .saved = apply_saved,
    .remove = remove_config,
    .removed = collect_skill_sets,
};
