#include "alcove/service/tenancy/agent.h"

#include <string.h>

#include "alcove/base/text.h"
#include "alcove/service/tenancy/config.h"
#include "alcove/service/tenancy/workspace.h"

static int check_skills(json_t **value, struct error *err)
{
    const char *word = json_string_value(*value);
    bool valid = json_is_array(*value) && json_array_size(*value) <= FIELD_DEFAULT_MAX_ITEMS;

    if (word && strlen(word) == json_string_length(*value))
        valid = text_equal(word, "all") || text_equal(word, "none");
    DOC_EACH (name, *value)
        valid = valid &&
                field_check_id("", json_string_value(name), json_string_length(name), err) == 0;
    return valid ? 0
                 : error_field(err, "", "must be \"all\", \"none\" or a list of up to %d names",
                               FIELD_DEFAULT_MAX_ITEMS);
}

static const struct field_group group = {1, .title = "Agent"};

const struct field agent_fields[] = {
    FIELD("id", ID, "The agent's id.", .flags = FIELD_READ_ONLY),
    FIELD("name", STRING, "What people call it.", .label = "Name", .group = &group, .max = 256,
          .flags = FIELD_NULLABLE | FIELD_PRINTABLE),
    FIELD("config", ID,
          "The configuration that it runs code on. With null it uses the system default, unless "
          "the deployment has turned that off.",
          .label = "Configuration", .group = &group,
          .hint = "Its sandboxes are made of this, and have the skills that are installed on it.",
          .placeholder = "None chosen", .flags = FIELD_NULLABLE),
    FIELD("skills", ANY, "`\"all\"`, `\"none\"` or a list of names.", .label = "Skills",
          .group = &group, .hint = "", .check = check_skills, .fallback = "\"all\""),
    FIELD("config_deleted", BOOL,
          "Its configuration was deleted, so it runs no code until `config` is set again.",
          .flags = FIELD_READ_ONLY),
    FIELD("created_at", TIME, "When it was made.", .flags = FIELD_READ_ONLY),
    FIELD_END_AS("Agent"),
};

static int load_agent(const struct resource_call *call, json_t **row, struct error *err)
{
    int found = db_row(call->db, row, err,
                       "SELECT a.id, a.document, a.created_at, a.config_serial, c.id AS living"
                       " FROM agents a LEFT JOIN configs c ON c.serial = a.config_serial"
                       " WHERE a.workspace = ? AND a.id = ?",
                       call->caller->workspace, call->id);

    if (found > 0)
        json_object_set_new(
            *row, "config_deleted",
            json_boolean(doc_int(*row, "config_serial") && !doc_get(*row, "living")));
    return found;
}

/* Only naming a configuration chooses it: another edit doesn't tie the agent to a namesake. */
static int choose_config(const struct resource_call *call, const json_t *row, const char *id,
                         int64_t *serial, struct error *err)
{
    AUTO_CONFIG struct config *config = NULL;

    *serial = id ? doc_int(row, "config_serial") : 0;
    if (!id || !doc_get(call->input, "config"))
        return 0;
    if (config_load(call->service, call->db, call->caller->workspace, (struct reference){.id = id},
                    &config, err) < 0)
        return -1;
    if (!config)
        return error_field(err, "config", "the workspace has no configuration \"%s\"", id);
    *serial = config->serial;
    return 0;
}

static int save_agent(const struct resource_call *call, const json_t *row, const json_t *document,
                      struct error *err)
{
    int64_t config_serial;

    if (workspace_require(call->db, call->caller->workspace, err) < 0 ||
        choose_config(call, row, doc_text(document, "config"), &config_serial, err) < 0)
        return -1;
    return db_exec(call->db, err,
                   "INSERT INTO agents (workspace, id, document, config_serial, created_at)"
                   " VALUES (?, ?, ?, ?, ?) ON CONFLICT (workspace, id) DO UPDATE"
                   " SET document = excluded.document, config_serial = excluded.config_serial",
                   call->caller->workspace, call->id, document, config_serial, clock_wall_ms());
}

const struct resource agent_resource = {
    .name = "agent",
    .fields = agent_fields,
    .load = load_agent,
    .list_sql = "SELECT id, id AS cursor FROM agents WHERE workspace = ? AND id > ?"
                " ORDER BY id LIMIT ?",
    .save = save_agent,
    .remove_sql = "DELETE FROM agents WHERE workspace = ? AND id = ?",
};
