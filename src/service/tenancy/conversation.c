#include "alcove/service/tenancy/conversation.h"

#include "alcove/base/clock.h"
#include "alcove/base/text.h"

int conversation_load(struct db *db, const char *workspace, const char *id, json_t **row,
                      struct error *err)
{
    return db_row(db, row, err,
                  "SELECT c.*, ifnull(s.state, 'none') AS state, s.expires_at"
                  " FROM conversations c LEFT JOIN sandboxes s ON s.conversation = c.serial"
                  " WHERE c.workspace = ? AND c.id = ?",
                  workspace, id);
}

int conversation_gone(struct error *err)
{
    return error_set(err, ERROR_GONE, "conversation_deleted",
                     "the conversation was deleted; PUT it to start a new one with the same id");
}

static int not_found(const char *id, struct error *err)
{
    return error_set(err, ERROR_NOT_FOUND, "conversation_not_found",
                     "there is no conversation \"%s\"", id);
}

bool conversation_is_personal(const struct caller *caller)
{
    return caller->role & (ROLE_MEMBER | ROLE_WORKSPACE_ADMIN);
}

/* It is a back end that chooses the conversation of an embedded panel. */
static bool is_backend(const struct caller *caller)
{
    return caller->role == ROLE_BACKEND || caller->user_named || *caller->only_conversation;
}

const char *conversation_origin(const struct caller *caller)
{
    if (caller->role == ROLE_SYSTEM_ADMIN)
        return "admin";
    return is_backend(caller) ? "backend" : "person";
}

const char *conversation_named_owner(const struct caller *caller)
{
    if (!is_backend(caller))
        return NULL;
    return *caller->user ? caller->user : caller->owner;
}

bool conversation_is_others(const struct caller *caller, const json_t *row)
{
    const char *owner = doc_text(row, "user");

    if (!owner)
        return caller->role != ROLE_SYSTEM_ADMIN || !text_equal(doc_text(row, "origin"), "admin") ||
               doc_bool(row, "shared") || doc_int(row, "times_unshared");
    return caller->user_named || !text_equal(owner, caller->user);
}

static bool is_another_persons(const struct caller *caller, const json_t *row)
{
    return text_equal(doc_text(row, "origin"), "person") &&
           !text_equal(doc_text(row, "user"), caller->user);
}

/* That person may have taken the id to see what a back end sends there for somebody else. */
static int check_asked(const struct caller *caller, const json_t *row, struct error *err)
{
    if (!is_backend(caller) || !is_another_persons(caller, row) ||
        text_equal(doc_text(row, "user"), caller->owner))
        return 0;
    return error_set(err, ERROR_FORBIDDEN, "not_owner",
                     "another person made this conversation with a key or sign-in of their own; "
                     "use another id, or name its owner in Alcove-Owner to enter it on purpose");
}

int conversation_note_shared(struct db *tx, const struct caller *caller, const json_t *row,
                             struct error *err)
{
    if (!is_backend(caller))
        return 0;
    return db_exec(tx, err,
                   "UPDATE conversations SET origin = 'backend'"
                   " WHERE serial = ? AND origin = 'person'",
                   doc_int(row, "serial"));
}

/* What a back end filled, shared or switched off for nobody is not for a person's key to take. */
static bool may_claim(const struct caller *caller, const json_t *row)
{
    if (!*caller->user || doc_text(row, "user"))
        return false;
    return !conversation_is_personal(caller) ||
           (doc_bool(row, "untouched") && !doc_bool(row, "config_fixed") &&
            !doc_bool(row, "shared") && doc_bool(row, "run_code"));
}

static int check_owner(const struct caller *caller, const json_t *row,
                       enum conversation_access access, struct error *err)
{
    const char *owner = doc_text(row, "user");
    bool shared = doc_bool(row, "shared"), personal = conversation_is_personal(caller);

    if (personal && !*caller->user)
        return not_found(doc_text(row, "id"), err);
    if (text_equal(owner, caller->user) || (shared && access != CONVERSATION_MANAGE))
        return 0;
    if (!personal && (!owner || !*caller->user))
        return 0;
    if (!personal || shared)
        return error_set(err, ERROR_FORBIDDEN, "not_owner", "the conversation is %s",
                         shared ? "shared, but only its owner may do this"
                                : "another user's, and is not shared");
    if (access == CONVERSATION_USE && may_claim(caller, row))
        return 0;
    return not_found(doc_text(row, "id"), err);
}

int conversation_check_access(const struct caller *caller, const json_t *row,
                              enum conversation_access access, struct error *err)
{
    if (check_owner(caller, row, access, err) < 0)
        return -1;
    return access == CONVERSATION_SEE ? 0 : check_asked(caller, row, err);
}

int conversation_check_person(const struct caller *caller, struct error *err)
{
    if (conversation_is_personal(caller) && !*caller->user)
        return error_set(err, ERROR_FORBIDDEN, "forbidden",
                         "this key belongs to no user, so it only administers; for conversations "
                         "and runs, use one that was made for a user");
    return 0;
}

static int create(struct db *tx, const struct caller *caller, const char *id, json_t **row,
                  struct error *err)
{
    if (conversation_check_person(caller, err) < 0 ||
        db_exec(tx, err,
                "INSERT INTO conversations (workspace, id, user, origin, untouched, created_at)"
                " SELECT id, ?, ?, ?, ?, ? FROM workspaces WHERE id = ?",
                id, db_nonempty(caller->user), conversation_origin(caller), !*caller->user,
                clock_wall_ms(), caller->workspace) < 0 ||
        conversation_load(tx, caller->workspace, id, row, err) < 0)
        return -1;
    return *row ? 0 : caller_workspace_not_found(caller->workspace, err);
}

static int load_deleted(struct db *db, const struct caller *caller, const char *id, json_t **row,
                        struct error *err)
{
    return db_row(db, row, err,
                  "SELECT id, user, shared FROM deleted_conversations"
                  " WHERE workspace = ? AND id = ?",
                  caller->workspace, id);
}

static int check_not_taken(struct db *db, const struct caller *caller, const char *id,
                           struct error *err)
{
    AUTO_JSON json_t *row = NULL;

    if (conversation_load(db, caller->workspace, id, &row, err) < 0)
        return -1;
    if (is_another_persons(caller, row))
        return error_set(err, ERROR_FORBIDDEN, "not_owner",
                         "another person has taken the id \"%s\"; name another conversation", id);
    return 0;
}

int conversation_reuse_id(struct db *tx, const struct caller *caller, const char *id,
                          struct error *err)
{
    AUTO_JSON json_t *row = NULL;
    int deleted = load_deleted(tx, caller, id, &row, err);

    if (deleted <= 0)
        return deleted < 0 ? -1 : check_not_taken(tx, caller, id, err);
    /* Or what a back end still sends for the last owner would land in this person's. */
    if (conversation_is_personal(caller) && !text_equal(doc_text(row, "user"), caller->user))
        return not_found(id, err);
    return db_exec(tx, err, "DELETE FROM deleted_conversations WHERE workspace = ? AND id = ?",
                   caller->workspace, id);
}

int conversation_check_not_deleted(struct db *db, const struct caller *caller, const char *id,
                                   struct error *err)
{
    AUTO_JSON json_t *row = NULL;
    int deleted = load_deleted(db, caller, id, &row, err);

    if (deleted <= 0)
        return deleted;
    if (conversation_is_personal(caller) &&
        conversation_check_access(caller, row, CONVERSATION_READ, err) < 0)
        return -1;
    return conversation_gone(err);
}

static int enter_missing(struct db *db, const struct caller *caller, const char *id,
                         enum conversation_access access, json_t **row, struct error *err)
{
    if (conversation_check_not_deleted(db, caller, id, err) < 0)
        return -1;
    return access == CONVERSATION_USE ? create(db, caller, id, row, err) : not_found(id, err);
}

/* They may learn its previews' addresses, and start programs there: see user.c. */
static int note_non_owner(struct db *db, const struct caller *caller, const json_t *row,
                          struct error *err)
{
    int64_t serial = doc_int(row, "serial");
    int found;

    if (!*caller->user || text_equal(doc_text(row, "user"), caller->user))
        return 0;
    found =
        db_int(db, &(int64_t){0}, err, "SELECT 1 FROM guests WHERE conversation = ? AND user = ?",
               serial, caller->user);
    if (found != 0)
        return found;
    return db_exec(db, err,
                   "INSERT OR IGNORE INTO guests SELECT serial, ? FROM conversations"
                   " WHERE serial = ?",
                   caller->user, serial);
}

json_t *conversation_enter(struct db *db, const struct caller *caller, const char *id,
                           enum conversation_access access, struct error *err)
{
    AUTO_JSON json_t *row = NULL;
    int found = conversation_load(db, caller->workspace, id, &row, err);

    if (found == 0)
        return enter_missing(db, caller, id, access, &row, err) < 0 ? NULL : TAKE(row);
    if (found < 0 || conversation_check_access(caller, row, access, err) < 0)
        return NULL;
    if (access == CONVERSATION_USE && may_claim(caller, row)) {
        if (db_exec(db, err, "UPDATE conversations SET user = ?, origin = ? WHERE serial = ?",
                    caller->user, conversation_origin(caller), doc_int(row, "serial")) < 0)
            return NULL;
        doc_set_text(row, "user", caller->user);
    }
    return note_non_owner(db, caller, row, err) < 0 ? NULL : TAKE(row);
}

json_t *conversation_open(struct service *service, const struct caller *caller, const char *id,
                          enum conversation_access access, struct error *err)
{
    AUTO_TX struct db *tx = NULL;
    AUTO_JSON json_t *row = NULL;

    if (access != CONVERSATION_USE)
        return conversation_enter(service->db, caller, id, access, err);
    tx = db_begin(service->db, err);
    row = tx ? conversation_enter(tx, caller, id, access, err) : NULL;
    if (doc_bool(row, "untouched") &&
        db_exec(tx, err, "UPDATE conversations SET untouched = FALSE WHERE serial = ?",
                doc_int(row, "serial")) < 0)
        return NULL;
    return row && db_commit(tx, DB_FAST, err) == 0 ? TAKE(row) : NULL;
}

struct run_permission_question conversation_question(const json_t *row)
{
    struct reference config = {doc_text(row, "config"), doc_int(row, "config_serial")};
    struct run_permission_question question = {
        .agent = {doc_text(row, "agent"), doc_int(row, "agent_serial")},
        .conversation_off = !doc_bool(row, "run_code")};

    *(doc_bool(row, "config_fixed") ? &question.pinned : &question.requested) = config;
    return question;
}

int conversation_fix_config(struct db *tx, const json_t *row, const struct run_permission *permit,
                            struct error *err)
{
    if (doc_bool(row, "config_fixed"))
        return 0;
    return db_exec(tx, err,
                   "UPDATE conversations SET config = ?, config_serial = ?, config_fixed = TRUE"
                   " WHERE serial = ?",
                   doc_text(permit->config, "id"), doc_int(permit->config, "serial"),
                   doc_int(row, "serial"));
}

bool conversation_is_private(const json_t *conversation)
{
    return !doc_bool(conversation, "shared") && !doc_bool(conversation, "had_guest");
}

bool conversation_is_owner(const struct caller *caller, const json_t *conversation)
{
    return text_equal(*caller->user ? caller->user : NULL, doc_text(conversation, "user"));
}

bool conversation_is_non_owner(const struct caller *caller, const json_t *conversation)
{
    return conversation && !text_equal(caller->user, doc_text(conversation, "user")) &&
           (*caller->user || conversation_is_personal(caller));
}

int conversation_note_non_owner(struct db *db, int64_t conversation, struct error *err)
{
    return db_exec(db, err,
                   "UPDATE conversations SET had_guest = TRUE WHERE serial = ? AND NOT had_guest",
                   conversation);
}

int conversation_is_protected(struct db *db, int64_t conversation, struct error *err)
{
    int64_t protected = 0;
    int found = db_int(db, &protected, err,
                       "SELECT protected OR EXISTS (SELECT 1 FROM turns INDEXED BY open_turns"
                       " WHERE conversation = ?1 AND open AND protected)"
                       " FROM conversations WHERE serial = ?1",
                       conversation);

    if (found <= 0)
        return found < 0 ? -1 : conversation_gone(err);
    return protected != 0;
}
