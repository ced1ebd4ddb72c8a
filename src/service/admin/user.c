#include "alcove/service/admin/user.h"

#include "alcove/base/log.h"
#include "alcove/base/text.h"
#include "alcove/service/admin/secret.h"
#include "alcove/service/core/audit.h"
#include "alcove/service/interactive/terminal.h"
#include "alcove/service/lifecycle/conversation_admin.h"
#include "alcove/service/runs/run.h"
#include "alcove/service/slots/slot.h"
#include "alcove/service/storage/garbage.h"
#include "service/lifecycle/lifecycle.h"
#include "service/lifecycle/secret_inject.h"

/*
 * What was given out for the user ?2 of the workspace ?1, and so outlasts their own keys. In their
 * conversations, what was given for nobody counts as theirs.
 */
#define THEIRS(conversation, user)                                                \
    " WHERE EXISTS (SELECT 1 FROM conversations c WHERE c.serial = " conversation \
    " AND c.workspace = ?1 AND ifnull(" user ", c.user) = ?2)"

static const char *const removing[] = {
    "REPLACE INTO removals (workspace, user) VALUES (?1, ?2)",
    "DELETE FROM sessions WHERE workspace = ?1 AND user = ?2",
    "DELETE FROM passes" THEIRS("rental", "nullif(passes.user, '')"),
    "DELETE FROM links" THEIRS("links.conversation", "links.user"),
};

/* Gives the conversations that they own or have been in. Previews that they know move elsewhere. */
static json_t *leave_conversations(struct db *tx, const char *workspace, const char *user,
                                   struct error *err)
{
    AUTO_JSON json_t *rows = db_rows(
        tx, err,
        "UPDATE conversations"
        " SET times_unshared = times_unshared + (shared OR ifnull(user, ?2) = ?2)"
        " WHERE serial IN (SELECT serial FROM conversations WHERE workspace = ?1 AND user = ?2"
        "  UNION SELECT conversation FROM guests WHERE user IN ('', ?2)) AND +workspace = ?1"
        " RETURNING serial, id, user",
        workspace, user);

    if (!rows ||
        db_exec(tx, err,
                "DELETE FROM guests WHERE user IN ('', ?2)"
                " AND (SELECT workspace FROM conversations WHERE serial = conversation) = ?1",
                workspace, user) < 0)
        return NULL;
    return TAKE(rows);
}

static int remove_rows(struct db *tx, const struct caller *caller, const char *user,
                       bool with_conversations, struct error *err)
{
    AUTO_JSON json_t *removed = NULL;
    int conversations = 0,
        keys = db_exec(tx, err, "DELETE FROM keys WHERE workspace = ? AND user = ?",
                       caller->workspace, user);

    if (keys < 0)
        return -1;
    for (size_t i = 0; i < COUNT_OF(removing); i++)
        if (db_exec(tx, err, removing[i], caller->workspace, user) < 0)
            return -1;
    if (with_conversations)
        conversations = conversation_delete_users(tx, caller->workspace, user, err);
    if (conversations < 0)
        return -1;
    removed = json_pack("{s:i, s:i}", "keys", keys, "conversations", conversations);
    if (secret_delete_users(tx, caller->workspace, user, removed, err) < 0)
        return -1;
    return audit_change(tx, caller, "user.delete", user, removed, err);
}

/* Code can hide a process among those of others, so only a stop ends all that they started. */
static void end_programs(struct sandbox_slot *slot, const struct caller *caller, const char *user,
                         const json_t *conversation)
{
    SLOT_LOCK(slot);

    if (!slot_sandbox(slot) ||
        !(text_equal(doc_text(conversation, "user"), user) || secret_inject_has_run(slot, user)))
        return;
    audit_rest(slot_db(slot), caller, doc_text(conversation, "id"), "api", true);
    lifecycle_stop_because(
        slot, "user_removed",
        "The sandbox was stopped, since one of its users was removed. Its files are kept; "
        "programs that were running in it have ended.");
}

int user_remove(struct service *service, const struct caller *caller, const char *user,
                bool with_conversations, struct error *err)
{
    AUTO_GARBAGE struct garbage_batch own = {0};
    AUTO_TX struct db *tx = NULL;
    AUTO_JSON json_t *conversations = NULL;

    if (*caller->user && !text_equal(caller->user, user))
        return error_set(err, ERROR_FORBIDDEN, "forbidden",
                         "a call on one user's behalf can't remove another");
    tx = garbage_begin(service, &own, err);
    if (!tx || remove_rows(tx, caller, user, with_conversations, err) < 0 ||
        !(conversations = leave_conversations(tx, caller->workspace, user, err)) ||
        garbage_commit(tx, &own, err) < 0)
        return -1;
    terminal_close_users(service, caller->workspace, user);
    run_stop_users(service, caller->workspace, user);
    DOC_EACH (row, conversations)
        if (text_equal(doc_text(row, "user"), user))
            run_stop_all(service, doc_int(row, "serial"), RUN_CANCELLED);
    if (with_conversations && run_stop_deleted(service, caller->workspace, err) < 0)
        log_warn("cancel a removed user's runs: %s", err->detail);
    DOC_EACH (row, conversations) {
        AUTO_SLOT struct sandbox_slot *slot = slot_find(service, doc_int(row, "serial"));

        if (slot)
            end_programs(slot, caller, user, row);
    }
    if (secret_inject_apply_all(service, caller->workspace, NULL, user, err) < 0)
        log_warn("take back a removed user's secrets: %s", err->detail);
    /* Last, since a slow sandbox must not put off the loss of their access to other ones. */
    if (with_conversations &&
        lifecycle_end_deleted(service, caller->workspace, own.conversations, err) < 0)
        log_warn("end a removed user's sandboxes: %s", err->detail);
    garbage_collect_batch(&own, err);
    return 0;
}
