#include "alcove/service/tenancy/session.h"

#include <string.h>

#include "alcove/base/clock.h"
#include "alcove/base/text.h"
#include "alcove/crypto/sha256.h"
#include "alcove/crypto/token.h"
#include "alcove/service/core/audit.h"
#include "alcove/service/tenancy/key.h"

#define LIFE_MS ((int64_t)SESSION_LIFE_S * 1000)
#define CALLER_COLUMNS                                                             \
    "id, key, role, ifnull(workspace, '') AS workspace, ifnull(user, '') AS user," \
    " channel, ifnull(conversation, '') AS conversation, ifnull(owner, '') AS "    \
    "owner, " CALLER_REMOVALS

const struct field session_link_fields[] = {
    FIELD("user", ID, "Whom it signs in; by default, the one that the call is made for."),
    FIELD("role", ENUM, "Their role, up to the `sign_in_role` of a back end's key.",
          .choices = key_person_roles, .fallback = "\"member\""),
    FIELD("conversation", ID,
          "Makes it a link to this conversation's panel alone, for a `member`, to be embedded."),
    FIELD("expires_in_s", NUMBER, "How long it waits to be used.", .min = 0.001, .max = 86400,
          .fallback = "300"),
    FIELD_END_AS("SignInLinkRequest"),
};

static void new_secret(char secret[SESSION_SECRET_SIZE], char hash[SHA256_HEX_SIZE])
{
    unsigned char bytes[SESSION_RANDOM_BYTES];

    id_random(bytes, sizeof(bytes));
    text_copy(secret, SESSION_SECRET_SIZE, SESSION_PREFIX);
    id_hex(bytes, sizeof(bytes), secret + strlen(SESSION_PREFIX));
    explicit_bzero(bytes, sizeof(bytes));
    token_hash(secret, hash);
}

static void read_caller(const json_t *row, struct caller *caller)
{
    *caller = (struct caller){.role = caller_role_named(doc_text(row, "role"))};
    caller->spans_all = caller->role == ROLE_SYSTEM_ADMIN;
    caller->removals = doc_int(row, "removals");
    TEXT_COPY(caller->key, doc_text(row, "key"));
    TEXT_COPY(caller->session, doc_text(row, "id"));
    TEXT_COPY(caller->workspace, caller->spans_all ? "" : doc_text(row, "workspace"));
    TEXT_COPY(caller->user, doc_text(row, "user"));
    TEXT_COPY(caller->channel, doc_text(row, "channel"));
    TEXT_COPY(caller->only_conversation, doc_text(row, "conversation"));
    TEXT_COPY(caller->owner, doc_text(row, "owner"));
}

static int make_room(struct db *tx, const struct caller *person, struct error *err)
{
    if (db_exec(tx, err, "DELETE FROM sessions WHERE expires_at <= ?", clock_wall_ms()) < 0)
        return -1;
    return db_exec(tx, err,
                   "DELETE FROM sessions WHERE rowid IN (SELECT rowid FROM sessions"
                   " WHERE key = ? AND user IS ? ORDER BY rowid DESC LIMIT -1 OFFSET ?)",
                   person->key, db_nonempty(person->user), SESSION_MAX_PER_PERSON - 1);
}

static int insert(struct db *tx, struct caller *person, bool begun, int64_t life_ms,
                  char secret[SESSION_SECRET_SIZE], struct error *err)
{
    char hash[SHA256_HEX_SIZE];

    new_secret(secret, hash);
    id_new(person->session);
    if (make_room(tx, person, err) < 0)
        return -1;
    return db_exec(tx, err,
                   "INSERT INTO sessions (id, hash, begun, key, role, workspace, user, channel,"
                   " conversation, owner, expires_at) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                   person->session, hash, begun, person->key, caller_role_name(person->role),
                   db_nonempty(person->workspace), db_nonempty(person->user), person->channel,
                   db_nonempty(person->only_conversation), db_nonempty(person->owner),
                   clock_wall_ms() + life_ms);
}

static int check_granted(struct db *tx, const struct caller *caller, enum role wanted,
                         struct error *err)
{
    AUTO_JSON json_t *key = NULL;
    const char *granted;

    if (caller->role == ROLE_SYSTEM_ADMIN || wanted == ROLE_MEMBER)
        return 0;
    if (db_row(tx, &key, err, "SELECT sign_in_role FROM keys WHERE id = ?", caller->key) < 0)
        return -1;
    granted = doc_text(key, "sign_in_role");
    if (caller_role_named(granted) & (wanted | ROLE_SYSTEM_ADMIN))
        return 0;
    return error_set(err, ERROR_FORBIDDEN, "role_not_granted",
                     "this key signs people in as %s at most; ask a system administrator for one "
                     "with a higher sign_in_role",
                     granted ? granted : "member");
}

static int read_request(const struct caller *caller, const json_t *request, struct caller *person,
                        struct error *err)
{
    const char *user = doc_text(request, "user"), *conversation = doc_text(request, "conversation");

    *person = *caller;
    person->role = caller_role_named(doc_text(request, "role"));
    if (user && *caller->user && !text_equal(user, caller->user))
        return error_set(err, ERROR_FORBIDDEN, "forbidden",
                         "a call on one user's behalf can't sign another in");
    if (user)
        TEXT_COPY(person->user, user);
    if (!*person->user && (person->role & caller->role) != ROLE_SYSTEM_ADMIN)
        return error_field(err, "user", "user is required: say whom the link signs in");
    if (conversation && person->role != ROLE_MEMBER)
        return error_field(err, "role", "role must be member for a link to one conversation");
    TEXT_COPY(person->only_conversation, conversation ? conversation : "");
    return 0;
}

int session_make_link(struct db *db, const struct caller *caller, const json_t *request,
                      char secret[SESSION_SECRET_SIZE], struct error *err)
{
    AUTO_TX struct db *tx = db_begin(db, err);
    struct caller person;

    if (!tx || key_confirm(tx, caller, err) < 0 ||
        read_request(caller, request, &person, err) < 0 ||
        check_granted(tx, caller, person.role, err) < 0 ||
        insert(tx, &person, false, doc_duration_ms(request, "expires_in_s"), secret, err) < 0 ||
        audit_change(tx, caller, "session.link", person.session, request, err) < 0)
        return -1;
    return db_commit(tx, DB_DURABLE, err);
}

static int record_sign_in(struct db *tx, const struct caller *caller, const char *by,
                          struct error *err)
{
    AUTO_JSON json_t *facts = json_pack("{s:s}", "by", by);

    if (*caller->only_conversation)
        doc_set_text(facts, "conversation", caller->only_conversation);
    if (audit_change(tx, caller, "session.sign_in", caller->session, facts, err) < 0)
        return -1;
    return db_commit(tx, DB_DURABLE, err);
}

int session_begin_by_key(struct db *db, const char *key, char secret[SESSION_SECRET_SIZE],
                         struct caller *caller, struct error *err)
{
    AUTO_TX struct db *tx = NULL;

    if (key_authenticate(db, key, caller, err) < 0 || caller_act_as(caller, NULL, NULL, err) < 0)
        return -1;
    if (caller->role == ROLE_BACKEND)
        return error_set(err, ERROR_FORBIDDEN, "forbidden",
                         "this is a back end's key, which has no pages; ask a system "
                         "administrator for a key of your own");
    tx = db_begin(db, err);
    if (!tx || key_confirm(tx, caller, err) < 0 ||
        insert(tx, caller, true, LIFE_MS, secret, err) < 0)
        return -1;
    return record_sign_in(tx, caller, "key", err);
}

static int refuse_link(struct error *err)
{
    return error_set(err, ERROR_UNAUTHENTICATED, "invalid_link",
                     "this link has been used, or has expired; ask for a new one");
}

int session_begin_by_link(struct db *db, const char *link, char secret[SESSION_SECRET_SIZE],
                          struct caller *caller, struct error *err)
{
    AUTO_TX struct db *tx = NULL;
    AUTO_JSON json_t *row = NULL;
    char link_hash[SHA256_HEX_SIZE], hash[SHA256_HEX_SIZE];
    int found;

    token_hash(link, link_hash);
    /* An anonymous guess must not take the writer. */
    found = db_exists(db, err, "SELECT 1 FROM sessions WHERE hash = ?", link_hash);
    if (found <= 0)
        return found < 0 ? -1 : refuse_link(err);
    new_secret(secret, hash);
    tx = db_begin(db, err);
    if (!tx || db_row(tx, &row, err,
                      "UPDATE sessions SET hash = ?1, begun = true, expires_at = ?2 + ?3"
                      " WHERE hash = ?4 AND NOT begun AND expires_at > ?2"
                      " RETURNING " CALLER_COLUMNS,
                      hash, clock_wall_ms(), LIFE_MS, link_hash) < 0)
        return -1;
    if (!row)
        return refuse_link(err);
    read_caller(row, caller);
    return key_confirm(tx, caller, err) < 0 ? -1 : record_sign_in(tx, caller, "link", err);
}

static int refuse_session(struct error *err)
{
    return error_set(err, ERROR_UNAUTHENTICATED, "session_ended",
                     "this sign-in has ended; sign in again");
}

int session_authenticate(struct db *db, const char *secret, struct caller *caller,
                         struct error *err)
{
    AUTO_JSON json_t *row = NULL;
    char hash[SHA256_HEX_SIZE];

    token_hash(secret, hash);
    if (db_row(db, &row, err, "SELECT " CALLER_COLUMNS " FROM sessions WHERE hash = ? AND begun",
               hash) < 0)
        return -1;
    if (!row)
        return refuse_session(err);
    read_caller(row, caller);
    return key_confirm(db, caller, err);
}

int session_confirm(struct db *db, const struct caller *caller, struct error *err)
{
    int found = !*caller->session
                    ? 1
                    : db_exists(db, err, "SELECT 1 FROM sessions WHERE id = ? AND expires_at > ?",
                                caller->session, clock_wall_ms());

    return found > 0 ? 0 : found < 0 ? -1 : refuse_session(err);
}

int session_end(struct db *db, const struct caller *caller, struct error *err)
{
    AUTO_TX struct db *tx = db_begin(db, err);
    int ended = tx ? db_exec(tx, err, "DELETE FROM sessions WHERE id = ?", caller->session) : -1;

    if (ended <= 0)
        return ended;
    if (audit_change(tx, caller, "session.sign_out", caller->session, NULL, err) < 0)
        return -1;
    return db_commit(tx, DB_DURABLE, err);
}
