#include "alcove/service/tenancy/conversation.h"

#include "alcove/base/mem.h"
#include "alcove/base/text.h"

#define IN(member) FIELD_IN(conversation, member)
#define RESTRICTION (FIELD_STICKY | FIELD_NULLABLE)

const struct field conversation_setting_fields[] = {
    FIELD("user", ID, "Its owner: the first user who was named.", IN(user), .flags = RESTRICTION),
    FIELD("shared", BOOL, "Whether the workspace's other users may use it.", IN(shared),
          .fallback = "false"),
    FIELD("agent", ID, "The agent that answers in it.", IN(agent.id), .flags = RESTRICTION),
    FIELD("config", ID, "The configuration asked for; from its first sandbox on, the one in use.",
          IN(config.id), .flags = RESTRICTION),
    FIELD("run_code", BOOL, "Its own switch.", IN(run_code), .fallback = "true",
          .flags = FIELD_STICKY),
    FIELD("protected", BOOL, "Nothing may leave it by the network. This can't be undone.",
          IN(protected), .fallback = "false", .flags = FIELD_STICKY),
    FIELD_END,
};

const struct field conversation_fields[] = {
    FIELD("id", ID, "The conversation's id.", IN(id), .flags = FIELD_READ_ONLY),
    FIELD_INCLUDE(conversation_setting_fields),
    FIELD("state", ENUM, "Of its sandbox.", .flags = FIELD_READ_ONLY,
          .choices = FIELD_CHOICES("none", "running", "paused", "stopped")),
    FIELD("expires_at", TIME, "When its sandbox's disk goes, unless it is used before.",
          .flags = FIELD_READ_ONLY | FIELD_NULLABLE),
    FIELD("created_at", TIME, "When it was made.", IN(created_at), .flags = FIELD_READ_ONLY),
    FIELD_END_AS("Conversation"),
};

static const struct field columns[] = {
    FIELD_INCLUDE(conversation_fields),
    FIELD_COLUMN(conversation, serial, INT),
    FIELD_COLUMN(conversation, workspace, ID),
    FIELD_COLUMN(conversation, origin, STRING),
    FIELD_COLUMN(conversation, untouched, BOOL),
    FIELD_COLUMN(conversation, times_unshared, INT),
    FIELD_COLUMN(conversation, config_fixed, BOOL),
    FIELD("had_guest", BOOL, "", IN(had_non_owner)),
    FIELD("agent_serial", INT, "", IN(agent.serial)),
    FIELD("config_serial", INT, "", IN(config.serial)),
    FIELD_END,
};

int conversation_bind(const json_t *row, struct conversation *conversation, struct error *err)
{
    *conversation = (struct conversation){.row = (json_t *)row};
    return field_bind(columns, row, conversation, err);
}

int conversation_from_row(int found, json_t *row, struct conversation **conversation,
                          struct error *err)
{
    if (found <= 0)
        return found;

    AUTO_CONVERSATION struct conversation *made = NEW(struct conversation);

    if (conversation_bind(row, made, err) < 0)
        return -1;
    *conversation = TAKE(made);
    return 1;
}

void conversation_free(struct conversation *conversation)
{
    if (conversation)
        json_decref(conversation->row);
    free(conversation);
}

int conversation_load(struct db *db, const char *workspace, const char *id,
                      struct conversation **conversation, struct error *err)
{
    json_t *row = NULL;
    int found = db_row(db, &row, err,
                       "SELECT c.*, ifnull(s.state, 'none') AS state, s.expires_at"
                       " FROM conversations c LEFT JOIN sandboxes s ON s.conversation = c.serial"
                       " WHERE c.workspace = ? AND c.id = ?",
                       workspace, id);

    return conversation_from_row(found, row, conversation, err);
}

int conversation_load_serial(struct db *db, int64_t serial, struct conversation **conversation,
                             struct error *err)
{
    json_t *row = NULL;
    int found = db_row(db, &row, err, "SELECT * FROM conversations WHERE serial = ?", serial);

    return conversation_from_row(found, row, conversation, err);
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

bool conversation_is_others(const struct caller *caller, const struct conversation *conversation)
{
    const char *owner = conversation->user;

    if (!owner)
        return caller->role != ROLE_SYSTEM_ADMIN || !text_equal(conversation->origin, "admin") ||
               conversation->shared || conversation->times_unshared;
    return caller->user_named || !text_equal(owner, caller->user);
}

static bool is_another_persons(const struct caller *caller, const struct conversation *conversation)
{
    return text_equal(conversation->origin, "person") &&
           !text_equal(conversation->user, caller->user);
}

/* That person may have taken the id to see what a back end sends there for somebody else. */
static int check_asked(const struct caller *caller, const struct conversation *conversation,
                       struct error *err)
{
    if (!is_backend(caller) || !is_another_persons(caller, conversation) ||
        text_equal(conversation->user, caller->owner))
        return 0;
    return error_set(err, ERROR_FORBIDDEN, "not_owner",
                     "another person made this conversation with a key or sign-in of their own; "
                     "use another id, or name its owner in Alcove-Owner to enter it on purpose");
}

int conversation_note_shared(struct db *tx, const struct caller *caller,
                             const struct conversation *conversation, struct error *err)
{
    if (!is_backend(caller))
        return 0;
    return db_exec(tx, err,
                   "UPDATE conversations SET origin = 'backend'"
                   " WHERE serial = ? AND origin = 'person'",
                   conversation->serial);
}

/* What a back end filled, shared or switched off for nobody is not for a person's key to take. */
static bool may_claim(const struct caller *caller, const struct conversation *conversation)
{
    if (!*caller->user || conversation->user)
        return false;
    return !conversation_is_personal(caller) ||
           (conversation->untouched && !conversation->config_fixed && !conversation->shared &&
            conversation->run_code);
}

static int check_owner(const struct caller *caller, const struct conversation *conversation,
                       enum conversation_access access, struct error *err)
{
    const char *owner = conversation->user;
    bool shared = conversation->shared, personal = conversation_is_personal(caller);

    if (personal && !*caller->user)
        return not_found(conversation->id, err);
    if (text_equal(owner, caller->user) || (shared && access != CONVERSATION_MANAGE))
        return 0;
    if (!personal && (!owner || !*caller->user))
        return 0;
    if (!personal || shared)
        return error_set(err, ERROR_FORBIDDEN, "not_owner", "the conversation is %s",
                         shared ? "shared, but only its owner may do this"
                                : "another user's, and is not shared");
    if (access == CONVERSATION_USE && may_claim(caller, conversation))
        return 0;
    return not_found(conversation->id, err);
}

int conversation_check_access(const struct caller *caller, const struct conversation *conversation,
                              enum conversation_access access, struct error *err)
{
    if (check_owner(caller, conversation, access, err) < 0)
        return -1;
    return access == CONVERSATION_SEE ? 0 : check_asked(caller, conversation, err);
}

int conversation_check_person(const struct caller *caller, struct error *err)
{
    if (conversation_is_personal(caller) && !*caller->user)
        return error_set(err, ERROR_FORBIDDEN, "forbidden",
                         "this key belongs to no user, so it only administers; for conversations "
                         "and runs, use one that was made for a user");
    return 0;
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
    AUTO_CONVERSATION struct conversation *conversation = NULL;

    if (conversation_load(db, caller->workspace, id, &conversation, err) < 0)
        return -1;
    if (conversation && is_another_persons(caller, conversation))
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
    struct conversation was = {
        .id = id, .user = doc_text(row, "user"), .shared = doc_bool(row, "shared")};

    if (deleted <= 0)
        return deleted;
    if (conversation_is_personal(caller) &&
        conversation_check_access(caller, &was, CONVERSATION_READ, err) < 0)
        return -1;
    return conversation_gone(err);
}

static int enter_missing(struct db *tx, const struct caller *caller, const char *id,
                         enum conversation_access access, struct conversation **conversation,
                         struct error *err)
{
    if (conversation_check_not_deleted(tx, caller, id, err) < 0)
        return -1;
    if (access != CONVERSATION_USE)
        return not_found(id, err);
    if (conversation_check_person(caller, err) < 0 ||
        db_exec(tx, err,
                "INSERT INTO conversations (workspace, id, user, origin, untouched, created_at)"
                " SELECT id, ?, ?, ?, ?, ? FROM workspaces WHERE id = ?",
                id, db_nonempty(caller->user), conversation_origin(caller), !*caller->user,
                clock_wall_ms(), caller->workspace) < 0 ||
        conversation_load(tx, caller->workspace, id, conversation, err) < 0)
        return -1;
    return *conversation ? 0 : caller_workspace_not_found(caller->workspace, err);
}

/* They may learn its previews' addresses, and start programs there: see user.c. */
static int note_non_owner(struct db *db, const struct caller *caller,
                          const struct conversation *conversation, struct error *err)
{
    int64_t serial = conversation->serial;
    int found;

    if (!*caller->user || text_equal(conversation->user, caller->user))
        return 0;
    found = db_exists(db, err, "SELECT 1 FROM guests WHERE conversation = ? AND user = ?", serial,
                      caller->user);
    if (found != 0)
        return found;
    return db_exec(db, err,
                   "INSERT OR IGNORE INTO guests SELECT serial, ? FROM conversations"
                   " WHERE serial = ?",
                   caller->user, serial);
}

struct conversation *conversation_enter(struct db *db, const struct caller *caller, const char *id,
                                        enum conversation_access access, struct error *err)
{
    AUTO_CONVERSATION struct conversation *conversation = NULL;
    int found = conversation_load(db, caller->workspace, id, &conversation, err);

    if (found == 0)
        return enter_missing(db, caller, id, access, &conversation, err) < 0 ? NULL
                                                                             : TAKE(conversation);
    if (found < 0 || conversation_check_access(caller, conversation, access, err) < 0)
        return NULL;
    if (access == CONVERSATION_USE && may_claim(caller, conversation)) {
        if (db_exec(db, err, "UPDATE conversations SET user = ?, origin = ? WHERE serial = ?",
                    caller->user, conversation_origin(caller), conversation->serial) < 0)
            return NULL;
        doc_set_text(conversation->row, "user", caller->user);
        conversation->user = doc_text(conversation->row, "user");
    }
    return note_non_owner(db, caller, conversation, err) < 0 ? NULL : TAKE(conversation);
}

struct conversation *conversation_open(struct service *service, const struct caller *caller,
                                       const char *id, enum conversation_access access,
                                       struct error *err)
{
    AUTO_TX struct db *tx = NULL;
    AUTO_CONVERSATION struct conversation *conversation = NULL;

    if (access != CONVERSATION_USE)
        return conversation_enter(service->db, caller, id, access, err);
    tx = db_begin(service->db, err);
    conversation = tx ? conversation_enter(tx, caller, id, access, err) : NULL;
    if (conversation && conversation->untouched &&
        db_exec(tx, err, "UPDATE conversations SET untouched = FALSE WHERE serial = ?",
                conversation->serial) < 0)
        return NULL;
    return conversation && db_commit(tx, DB_FAST, err) == 0 ? TAKE(conversation) : NULL;
}

struct run_permission_question conversation_question(const struct conversation *conversation)
{
    struct run_permission_question question = {.agent = conversation->agent,
                                               .conversation_off = !conversation->run_code};

    *(conversation->config_fixed ? &question.pinned : &question.requested) = conversation->config;
    return question;
}

int conversation_check_permission(const struct service *service, struct db *db,
                                  const struct caller *caller,
                                  const struct conversation *conversation, bool any_channel,
                                  struct run_permission *permission, struct error *err)
{
    struct run_permission_question question = conversation_question(conversation);

    question.any_channel = any_channel;
    if (run_permission_ask(service, db, caller, &question, permission, err) < 0)
        return -1;
    return run_permission_enforce(permission, err);
}

int conversation_fix_config(struct db *tx, const struct conversation *conversation,
                            const struct run_permission *permission, struct error *err)
{
    if (conversation->config_fixed)
        return 0;
    return db_exec(tx, err,
                   "UPDATE conversations SET config = ?, config_serial = ?, config_fixed = TRUE"
                   " WHERE serial = ?",
                   permission->config->id, permission->config->serial, conversation->serial);
}

bool conversation_is_private(const struct conversation *conversation)
{
    return !conversation || (!conversation->shared && !conversation->had_non_owner);
}

bool conversation_is_owner(const struct caller *caller, const struct conversation *conversation)
{
    return text_equal(*caller->user ? caller->user : NULL, conversation->user);
}

bool conversation_is_non_owner(const struct caller *caller, const struct conversation *conversation)
{
    return conversation && !text_equal(caller->user, conversation->user) &&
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
