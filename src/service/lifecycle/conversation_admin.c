#include "alcove/service/lifecycle/conversation_admin.h"
#include "alcove/base/text.h"
#include "alcove/service/tenancy/conversation.h"
#include "service/lifecycle/lifecycle.h"
#include "service/lifecycle/protect.h"
#include "service/lifecycle/secret_inject.h"

static int load(const struct resource_call *call, json_t **row, struct error *err)
{
    AUTO_CONVERSATION struct conversation *found = NULL;
    json_t *document;

    if (conversation_load(call->db, call->caller->workspace, call->id, &found, err) < 0 ||
        (found && conversation_check_access(call->caller, found, CONVERSATION_SEE, err) < 0))
        return -1;
    if (!found)
        return 0;
    document = json_object();
    FIELD_EACH (at, conversation_setting_fields)
        if (doc_get(found->row, at.field.name))
            json_object_set(document, at.field.name, doc_get(found->row, at.field.name));
    *row = json_incref(found->row);
    json_object_set_new(*row, "document", document);
    return 1;
}

#define LISTING(owner)                                                                        \
    "SELECT id, id AS cursor FROM conversations LEFT JOIN sandboxes ON conversation = serial" \
    " WHERE workspace = ?1 AND " owner " AND id > ?3"                                         \
    " AND (?4 IS NULL OR ifnull(state, 'none') = ?4) ORDER BY id LIMIT ?5"

/* A call for a user, or by a person's key, lists only that user's own. */
static json_t *list(const struct resource_call *call, struct error *err)
{
    const struct caller *caller = call->caller;
    const char *user = doc_text(call->query, "user");

    if (*caller->user || conversation_is_personal(caller)) {
        if (user && !text_equal(user, caller->user))
            return json_array();
        user = caller->user;
    }
    return db_rows(call->db, err, user ? LISTING("user = ?2") : LISTING("?2 IS NULL"),
                   caller->workspace, user, call->page->after, doc_text(call->query, "state"),
                   call->page->fetch);
}

static int refuse_change(const char *code, const char *field, const char *why, struct error *err)
{
    error_fill(err, ERROR_CONFLICT, code, "%s", why);
    TEXT_COPY(err->field, field);
    return -1;
}

static int check_changes(const struct resource_call *call, const struct conversation *old,
                         const struct conversation *wanted, struct error *err)
{
    const char *owner = old->user, *user = wanted->user;

    if (user && *call->caller->user && !text_equal(user, call->caller->user))
        return error_field(err, "user", "user must be the one on whose behalf this call is made");
    if (owner && !text_equal(owner, user))
        return refuse_change("owner_fixed", "user", "the conversation has an owner already", err);
    if (old->config_fixed && !text_equal(old->config.id, wanted->config.id))
        return refuse_change("config_fixed", "config",
                             "a conversation keeps the configuration that it started with", err);
    if (old->protected && !wanted->protected)
        return refuse_change("protected_for_good", "protected",
                             "a protected conversation stays so, since its files do", err);
    return 0;
}

/* A reference lapses with what it named. Naming the agent again picks up a new one of its id. */
static int find_serial(const struct resource_call *call, const char *field, struct reference old,
                       struct reference *wanted, struct error *err)
{
    bool is_agent = text_equal(field, "agent");
    bool named_again = is_agent && doc_get(call->input, field);
    int found;

    wanted->serial = old.serial;
    if (text_equal(wanted->id, old.id) && !named_again)
        return 0;
    wanted->serial = 0;
    if (!wanted->id || (!is_agent && text_equal(wanted->id, CONFIG_SYSTEM_DEFAULT)))
        return 0;
    found = db_int(call->db, &wanted->serial, err,
                   is_agent ? "SELECT serial FROM agents WHERE workspace = ? AND id = ?"
                            : "SELECT serial FROM configs WHERE workspace = ? AND id = ?",
                   call->caller->workspace, wanted->id);
    return found == 0 ? error_field(err, field, "the workspace has no %s \"%s\"", field, wanted->id)
                      : found;
}

/* Gives the row to be edited: a new one if there is none, claimed if it had no owner. */
static struct conversation *take_over(const struct resource_call *call,
                                      const struct conversation *row, struct error *err)
{
    if (row && conversation_check_access(call->caller, row, CONVERSATION_MANAGE, err) < 0)
        return NULL;
    if (!row && conversation_reuse_id(call->db, call->caller, call->id, err) < 0)
        return NULL;
    return conversation_enter(call->db, call->caller, call->id, CONVERSATION_USE, err);
}

static int save(const struct resource_call *call, const json_t *row, const json_t *document,
                struct error *err)
{
    AUTO_JSON json_t *settings =
        field_show(conversation_setting_fields, document, FIELD_VIEW_INTERNAL);
    AUTO_CONVERSATION struct conversation *now = NULL;
    struct conversation old = {0}, wanted = {0};

    if ((row && conversation_bind(row, &old, err) < 0) ||
        field_bind(conversation_setting_fields, settings, &wanted, err) < 0 ||
        !(now = take_over(call, row ? &old : NULL, err)) ||
        check_changes(call, &old, &wanted, err) < 0 ||
        find_serial(call, "agent", now->agent, &wanted.agent, err) < 0 ||
        find_serial(call, "config", now->config, &wanted.config, err) < 0 ||
        (doc_bool(call->input, "shared") &&
         conversation_note_shared(call->db, call->caller, now, err) < 0))
        return -1;
    return db_exec(call->db, err,
                   "UPDATE conversations SET user = ifnull(?, user), shared = ?, run_code = ?,"
                   " protected = ?, agent = ?, agent_serial = ?, config = ?, config_serial = ?"
                   " WHERE serial = ?",
                   wanted.user, wanted.shared, wanted.run_code, wanted.protected, wanted.agent.id,
                   wanted.agent.serial, wanted.config.id, wanted.config.serial, now->serial);
}

static int apply_marks(const struct resource_call *call, const json_t *row, struct error *err)
{
    int protected = protect_apply(call->service, doc_int(row, "serial"), err);

    return secret_inject_apply(call->service, doc_int(row, "serial"), err) < 0 ? -1 : protected;
}

static int remove_one(const struct resource_call *call, const json_t *row, struct error *err)
{
    struct conversation old;

    if (conversation_bind(row, &old, err) < 0 ||
        conversation_check_access(call->caller, &old, CONVERSATION_MANAGE, err) < 0 ||
        db_exec(call->db, err, "INSERT INTO deleted_conversations VALUES (?, ?, ?, ?)",
                call->caller->workspace, call->id, old.user, old.shared) < 0)
        return -1;
    return db_exec(call->db, err, "DELETE FROM conversations WHERE serial = ?", old.serial);
}

int conversation_free_deleted(const struct resource_call *call, struct error *err)
{
    return lifecycle_end_deleted(call->service, call->caller->workspace, call->deleted, err);
}

int conversation_delete_users(struct db *tx, const char *workspace, const char *user,
                              struct error *err)
{
    if (db_exec(tx, err,
                "INSERT INTO deleted_conversations"
                " SELECT workspace, id, user, shared FROM conversations"
                " WHERE workspace = ? AND user = ?",
                workspace, user) < 0)
        return -1;
    return db_exec(tx, err, "DELETE FROM conversations WHERE workspace = ? AND user = ?", workspace,
                   user);
}

const struct resource conversation_resource = {
    .name = "conversation",
    .fields = conversation_fields,
    .load = load,
    .list = list,
    .save = save,
    .saved = apply_marks,
    .remove = remove_one,
    .removed = conversation_free_deleted,
};
