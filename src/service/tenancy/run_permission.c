#include "alcove/service/tenancy/run_permission.h"

#include "alcove/base/text.h"
#include "alcove/service/tenancy/workspace.h"

/* One statement, so that the facts are all of one moment. */
static int load_facts(struct db *db, const char *workspace,
                      const struct run_permission_question *question, json_t **row,
                      struct error *err)
{
    int found = db_row(
        db, row, err,
        "SELECT s.document AS company, w.document AS workspace, w.features,"
        " a.serial AS agent_serial, a.document AS agent,"
        " (SELECT serial FROM configs WHERE serial = a.config_serial) AS agent_config_serial,"
        " (SELECT serial FROM configs WHERE workspace = ?1 AND id = ?4 AND ?5 IN (0, serial))"
        "  AS pinned_serial,"
        " (SELECT serial FROM configs WHERE workspace = ?1 AND id = ?6 AND ?7 IN (0, serial))"
        "  AS requested_serial,"
        " (SELECT id FROM configs WHERE workspace = ?1 ORDER BY serial LIMIT 1) AS oldest"
        " FROM settings s, workspaces w"
        " LEFT JOIN agents a ON a.workspace = ?1 AND a.id = ?2 AND ?3 IN (0, a.serial)"
        " WHERE w.id = ?1",
        workspace, question->agent.id, question->agent.serial, question->pinned.id,
        question->pinned.serial, question->requested.id, question->requested.serial);

    return found == 0 ? caller_workspace_not_found(workspace, err) : found;
}

static struct run_rules_named name_config(const char *id, const json_t *row, const char *serial)
{
    return (struct run_rules_named){id,
                                    doc_get(row, serial) || text_equal(id, CONFIG_SYSTEM_DEFAULT)};
}

static struct run_rules_decision decide(const json_t *options, const json_t *row,
                                        const char *channel,
                                        const struct run_permission_question *question)
{
    struct run_rules_facts facts = {
        .conversation_on = !question->conversation_off,
        .system_default_on = doc_bool(options, "system_default.enabled"),
        .agents_fall_back = doc_bool(options, "system_default.agents_fall_back"),
        .agent = {question->agent.id, doc_get(row, "agent_serial") != NULL},
        .agent_config = name_config(doc_text(row, "agent.config"), row, "agent_config_serial"),
        .pinned = name_config(question->pinned.id, row, "pinned_serial"),
        .requested = name_config(question->requested.id, row, "requested_serial"),
        .oldest_config = doc_text(row, "oldest"),
    };

    workspace_read_switches(row, channel, &facts);
    facts.channel_allowed |= question->any_channel;
    if (question->ignore_switches) {
        facts.override = RUN_RULES_FORCE_ON;
        facts.workspace_on = facts.conversation_on = facts.channel_allowed = true;
    }
    return run_rules_decide(&facts);
}

/* The serial that the chosen configuration had when the facts were read. */
static int64_t chosen_serial(const json_t *row, const struct run_permission_question *question)
{
    if (question->pinned.id)
        return doc_int(row, "pinned_serial");
    return doc_int(row, question->agent.id ? "agent_config_serial" : "requested_serial");
}

int run_permission_ask(const struct service *service, struct db *db, const struct caller *caller,
                       const struct run_permission_question *question,
                       struct run_permission *permission, struct error *err)
{
    AUTO_JSON json_t *row = NULL;
    struct run_rules_decision decision;
    int found;

    if (load_facts(db, caller->workspace, question, &row, err) < 0)
        return -1;
    decision = decide(service->options, row, caller->channel, question);
    *permission = (struct run_permission){.agent_serial = doc_int(row, "agent_serial"),
                                          .code = decision.code,
                                          .reason = decision.reason,
                                          .changed_by = decision.changed_by};
    if (!decision.config)
        return 0;
    found = config_load(service, db, caller->workspace,
                        (struct reference){decision.config, chosen_serial(row, question)},
                        &permission->config, err);
    if (found == 0)
        return error_set(err, ERROR_UNAVAILABLE, "config_changed",
                         "the configuration was deleted just now; try again");
    return found < 0 ? -1 : 0;
}

int run_permission_enforce(const struct run_permission *permission, struct error *err)
{
    return permission->config
               ? 0
               : error_set(err, ERROR_FORBIDDEN, permission->code, "%s", permission->reason);
}

void run_permission_release(struct run_permission *permission)
{
    config_unref(TAKE(permission->config));
}
