#include "alcove/service/e2b/e2b_token.h"

#include <string.h>

#include "alcove/base/text.h"
#include "alcove/crypto/token.h"
#include "alcove/service/network/port_connection.h"
#include "alcove/service/tenancy/key.h"

void e2b_token_digest(const struct service *service, const char *purpose, const char *text,
                      char digest[E2B_TOKEN_DIGEST_SIZE])
{
    token_sign(service->link_key, digest, E2B_TOKEN_DIGEST_SIZE, "pass %s\n%s", purpose, text);
}

void e2b_token_format(const struct service *service, const char *id, enum e2b_token_kind kind,
                      char token[E2B_TOKEN_SIZE])
{
    memcpy(token, id, ID_LENGTH);
    e2b_token_digest(service, kind == E2B_TOKEN_ACCESS ? "access" : "traffic", id,
                     token + ID_LENGTH);
}

int e2b_token_issue(struct service *service, const struct caller *caller,
                    const struct e2b_sandbox *e2b, char id[ID_SIZE], struct error *err)
{
    int64_t serial = e2b->conversation.serial;
    AUTO_TX struct db *tx = db_begin(service->db, err);
    AUTO_JSON json_t *row = NULL;
    int found;

    id_new(id);
    if (!tx || key_confirm(tx, caller, err) < 0 ||
        db_exec(tx, err,
                "INSERT INTO passes SELECT ?1, conversation, ?3, ?4, ?5 FROM rentals"
                " WHERE conversation = ?2 AND (SELECT count(*) FROM passes WHERE rental = ?2) < ?6"
                " ON CONFLICT DO NOTHING",
                id, serial, caller->key, caller->user, caller->channel,
                E2B_TOKEN_MAX_PER_SANDBOX) < 0)
        return -1;
    found =
        db_row(tx, &row, err,
               "SELECT id FROM passes WHERE rental = ? AND key = ? AND user = ? AND channel = ?",
               serial, caller->key, caller->user, caller->channel);
    if (found == 0)
        return error_set(err, ERROR_CONFLICT, "too_many_passes",
                         "the sandbox has ended, or %d callers have connected to it already",
                         E2B_TOKEN_MAX_PER_SANDBOX);
    if (found > 0)
        text_copy(id, ID_SIZE, doc_text(row, "id"));
    return found < 0 ? -1 : db_commit(tx, DB_FAST, err);
}

int e2b_token_refuse(struct error *err)
{
    return error_set(err, ERROR_UNAUTHENTICATED, "invalid_token",
                     "the token or signature is not this sandbox's, or its key was revoked");
}

static int admit(struct db *db, const char *id, const struct e2b_sandbox *e2b,
                 struct caller *caller, struct error *err)
{
    AUTO_JSON json_t *row = NULL;
    struct caller holder = {0};
    int found = db_row(db, &row, err,
                       "SELECT p.key, p.user, p.channel, k.role, " CALLER_REMOVALS " FROM passes p"
                       " JOIN keys k ON k.id = p.key WHERE p.id = ? AND p.rental = ?",
                       id, e2b->conversation.serial);

    if (found <= 0)
        return found < 0 ? -1 : e2b_token_refuse(err);
    holder.role = caller_role_named(doc_text(row, "role"));
    holder.removals = doc_int(row, "removals");
    TEXT_COPY(holder.key, doc_text(row, "key"));
    TEXT_COPY(holder.workspace, e2b->conversation.workspace);
    TEXT_COPY(holder.user, doc_text(row, "user"));
    TEXT_COPY(holder.channel, doc_text(row, "channel"));
    /* Whoever was given a token had been let in. */
    TEXT_COPY(holder.owner, e2b->conversation.user ? e2b->conversation.user : "");
    if (key_confirm(db, &holder, err) < 0 ||
        conversation_check_access(&holder, &e2b->conversation, CONVERSATION_MANAGE, err) < 0)
        return -1;
    *caller = holder;
    return 0;
}

int e2b_token_check(struct service *service, const char *e2b_id, enum e2b_token_kind kind,
                    const char *token, struct caller *caller, struct error *err)
{
    AUTO_E2B_SANDBOX struct e2b_sandbox *row = e2b_sandbox_load(service->db, e2b_id, err);
    char id[ID_SIZE] = "", expected[E2B_TOKEN_SIZE];

    if (!row)
        return -1;
    if (!token || strlen(token) != E2B_TOKEN_SIZE - 1)
        return e2b_token_refuse(err);
    memcpy(id, token, ID_LENGTH);
    e2b_token_format(service, id, kind, expected);
    if (!token_equal(token, expected, E2B_TOKEN_SIZE))
        return e2b_token_refuse(err);
    return admit(service->db, id, row, caller, err);
}

int e2b_token_reach_port(struct service *service, const char *label, uint16_t port,
                         const char *token, struct e2b_token_entry *entry, struct error *err)
{
    AUTO_E2B_SANDBOX struct e2b_sandbox *e2b = e2b_sandbox_load(service->db, label, err);
    struct caller caller = {0};
    bool is_open;

    if (!e2b || port == PORT_CONNECTION_DESKTOP)
        return e2b || err->kind == ERROR_NOT_FOUND ? 0 : -1;
    /* Those who shared it once, or have been removed, still know its id. */
    is_open = e2b->public && !e2b->conversation.times_unshared;
    if (!is_open && e2b_token_check(service, label, E2B_TOKEN_TRAFFIC, token, &caller, err) < 0)
        return err->kind == ERROR_UNAUTHENTICATED
                   ? error_set(err, ERROR_FORBIDDEN, "invalid_token",
                               "send this sandbox's token in the header E2B-Traffic-Access-Token")
                   : -1;
    /* A stranger's request must not thaw what may no longer run. */
    TEXT_COPY(caller.workspace, e2b->conversation.workspace);
    if (e2b->paused && e2b_sandbox_check_permission(service, &caller, label, err) < 0)
        return -1;
    *entry =
        (struct e2b_token_entry){e2b->conversation.serial, e2b->conversation.times_unshared, ""};
    TEXT_COPY(entry->token, is_open ? "" : token);
    return e2b_sandbox_use(service, &caller, e2b, err) < 0 ? -1 : 1;
}
