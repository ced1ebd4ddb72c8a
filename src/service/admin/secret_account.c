#include "alcove/service/admin/secret_account.h"

#include "alcove/base/mem.h"
#include "alcove/egress/credential.h"
#include "alcove/service/admin/secret.h"
#include "alcove/service/secrets/account_fields.h"
#include "alcove/service/tenancy/conversation.h"
#include "service/lifecycle/secret_inject.h"
#include "service/secrets/secret_set.h"

static struct conversation *enter(const struct resource_call *call, enum conversation_access access,
                                  struct error *err)
{
    return conversation_enter(call->db, call->caller, doc_text(call->params, "conversation"),
                              access, err);
}

static struct secret_scope scope_of(const struct conversation *conversation)
{
    return (struct secret_scope){.workspace = conversation ? conversation->workspace : NULL,
                                 .conversation = conversation_serial(conversation)};
}

/* A PUT may be the conversation's first use. */
static int load(const struct resource_call *call, json_t **row, struct error *err)
{
    bool puts = call->mode == FIELD_PUT && call->input;
    AUTO_CONVERSATION struct conversation *conversation =
        enter(call, puts ? CONVERSATION_USE : CONVERSATION_READ, err);
    struct secret_scope scope = scope_of(conversation);
    int found = !conversation
                    ? -1
                    : db_row(call->db, row, err,
                             "SELECT 'account' AS kind, conversation, name, user, updated_at,"
                             " document FROM accounts WHERE conversation = ? AND name = ?",
                             scope.conversation, call->id);

    if (found <= 0)
        return found;
    secret_set_unseal(call->service->vault, &scope, *row);
    json_object_set_new(
        *row, "active",
        json_boolean(!secret_set_is_personal(*row) || conversation_is_private(conversation)));
    if (!secret_set_is_personal(*row))
        json_object_del(*row, "user");
    return 1;
}

static json_t *list(const struct resource_call *call, struct error *err)
{
    AUTO_CONVERSATION struct conversation *conversation = enter(call, CONVERSATION_READ, err);

    if (!conversation)
        return NULL;
    return db_rows(call->db, err,
                   "SELECT name AS id, name AS cursor FROM accounts"
                   " WHERE conversation = ? AND name > ? ORDER BY name LIMIT ?",
                   conversation->serial, call->page->after, call->page->fetch);
}

/* An edit that brings no value leaves it whose it was, so that it can't be opened to others. */
static const char *choose_user(const struct resource_call *call, const json_t *row,
                               const struct conversation *conversation, struct error *err)
{
    const char *owner = conversation->user;

    if (row && !doc_get(call->input, "value"))
        return doc_text(row, "user") ? doc_text(row, "user") : "";
    if (conversation_is_private(conversation))
        return owner ? owner : "";
    if (!*call->caller->user)
        return "";
    return error_null(
        error_set(err, ERROR_CONFLICT, "conversation_shared",
                  "others can or could use this conversation, so it takes no person's account; to "
                  "attach one that all of them may use, name no user"));
}

static int save(const struct resource_call *call, const json_t *row, const json_t *document,
                struct error *err)
{
    AUTO_CONVERSATION struct conversation *conversation = enter(call, CONVERSATION_MANAGE, err);
    AUTO_JSON json_t *placeholder = credential_new_placeholder(), *item = NULL, *sealed = NULL;
    const char *user = conversation ? choose_user(call, row, conversation, err) : NULL;
    struct secret_scope scope = scope_of(conversation);
    int64_t count = 0;

    if (!user || secret_check_binding(doc_get(row, "document"), call->input, document, err) < 0 ||
        config_check_binding(call->service, call->db, scope.workspace, conversation->config, err) <
            0)
        return -1;
    item = json_pack("{s:s, s:s, s:s}", "kind", "account", "user", user, "name", call->id);
    sealed = secret_set_seal(call->service->vault, call->db, &scope, item, document, err);
    /* A conversation with an account is no longer free for any person's key to claim. */
    if (!sealed ||
        db_exec(call->db, err, "UPDATE conversations SET untouched = FALSE WHERE serial = ?",
                scope.conversation) < 0 ||
        db_exec(call->db, err,
                "INSERT INTO accounts VALUES (?, ?, ?3, ?4, ?5, ?6)"
                " ON CONFLICT DO UPDATE SET user = ?3, updated_at = ?5, document = ?6",
                scope.conversation, call->id, user, json_string_value(placeholder), clock_wall_ms(),
                sealed) < 0 ||
        db_int(call->db, &count, err, "SELECT count(*) FROM accounts WHERE conversation = ?",
               scope.conversation) < 0)
        return -1;
    if (count > SECRET_ACCOUNT_MAX_COUNT)
        return error_set(err, ERROR_CONFLICT, "too_many_accounts",
                         "a conversation may have %d accounts; detach one",
                         SECRET_ACCOUNT_MAX_COUNT);
    return 0;
}

static int saved(const struct resource_call *call, const json_t *row, struct error *err)
{
    return secret_inject_apply(call->service, doc_int(row, "conversation"), err);
}

static int remove_one(const struct resource_call *call, const json_t *row, struct error *err)
{
    AUTO_CONVERSATION struct conversation *conversation = enter(call, CONVERSATION_MANAGE, err);

    if (!conversation)
        return -1;
    return db_exec(call->db, err, "DELETE FROM accounts WHERE conversation = ? AND name = ?",
                   doc_int(row, "conversation"), call->id);
}

/* Not through enter(): the account must stop working even if the caller has lost access since. */
static int removed(const struct resource_call *call, struct error *err)
{
    AUTO_CONVERSATION struct conversation *conversation = NULL;
    int found = conversation_load(call->db, call->caller->workspace,
                                  doc_text(call->params, "conversation"), &conversation, err);

    return found <= 0 ? found : secret_inject_apply(call->service, conversation->serial, err);
}

static char *name_target(const struct resource_call *call)
{
    return mem_printf("conversations/%s/accounts/%s", doc_text(call->params, "conversation"),
                      call->id);
}

const struct resource secret_account_resource = {
    .name = "account",
    .fields = account_fields,
    .target = name_target,
    .load = load,
    .list = list,
    .save = save,
    .saved = saved,
    .remove = remove_one,
    .removed = removed,
};
