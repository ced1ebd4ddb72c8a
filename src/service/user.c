#include "alcove/service/user.h"

#include "alcove/base/log.h"
#include "alcove/base/text.h"
#include "alcove/service/audit.h"
#include "alcove/service/computer.h"
#include "alcove/service/conversation.h"
#include "alcove/service/garbage.h"
#include "alcove/service/grant.h"
#include "alcove/service/run.h"
#include "alcove/service/secret.h"
#include "alcove/service/terminal.h"

/* What a back end's key was given on their behalf, and so outlasts their own keys. */
static int remove_tokens(struct db *tx, const char *workspace, const char *user, struct error *err)
{
    if (db_exec(tx, err, "DELETE FROM sessions WHERE workspace = ? AND user = ?", workspace, user) <
        0)
        return -1;
    return db_exec(tx, err,
                   "DELETE FROM passes WHERE user = ?"
                   " AND (SELECT workspace FROM conversations WHERE serial = rental) = ?",
                   user, workspace);
}

static int remove_rows(struct db *tx, const struct caller *caller, const char *user,
                       bool with_conversations, struct error *err)
{
    AUTO_JSON json_t *removed = NULL;
    int conversations = 0,
        keys = db_exec(tx, err, "DELETE FROM keys WHERE workspace = ? AND user = ?",
                       caller->workspace, user);

    if (keys >= 0 && remove_tokens(tx, caller->workspace, user, err) < 0)
        return -1;
    if (keys >= 0 && with_conversations)
        conversations = conversation_delete_users(tx, caller->workspace, user, err);
    if (keys < 0 || conversations < 0)
        return -1;
    removed = json_pack("{s:i, s:i}", "keys", keys, "conversations", conversations);
    if (secret_delete_users(tx, caller->workspace, user, removed, err) < 0)
        return -1;
    return audit_change(tx, caller, "user.delete", user, removed, err);
}

int user_remove(struct service *service, const struct caller *caller, const char *user,
                bool with_conversations, struct error *err)
{
    AUTO_GARBAGE struct garbage_own own = {0};
    AUTO_TX struct db *tx = NULL;

    if (*caller->user && !text_equal(caller->user, user))
        return error_set(err, ERROR_FORBIDDEN, "forbidden",
                         "a call on one user's behalf can't remove another");
    tx = garbage_begin(service, &own, err);
    if (!tx || remove_rows(tx, caller, user, with_conversations, err) < 0 ||
        garbage_commit(tx, &own, err) < 0)
        return -1;
    if (with_conversations && computer_drop_deleted(service, caller->workspace, err) < 0)
        log_warn("cancel a removed user's runs: %s", err->detail);
    run_stop_one_shots(service, caller->workspace, user);
    terminal_close_users(service, caller->workspace, user);
    if (grant_apply_all(service, caller->workspace, NULL, user, err) < 0)
        log_warn("take back a removed user's secrets: %s", err->detail);
    garbage_collect_own(&own, err);
    return 0;
}
