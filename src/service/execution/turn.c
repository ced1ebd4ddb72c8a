#include "alcove/service/execution/turn.h"

#include "alcove/base/log.h"
#include "alcove/base/text.h"
#include "alcove/sandbox/context.h"
#include "alcove/service/network/url_download.h"
#include "alcove/service/snapshots/snapshot.h"
#include "service/core/wakeup.h"
#include "service/lifecycle/lifecycle.h"
#include "service/lifecycle/protect.h"
#include "service/slots/due_work.h"

#define MOST_LINKS 1000

const struct field turn_fields[] = {
    FIELD("id", ID, "The turn's id.", .flags = FIELD_READ_ONLY),
    FIELD("state", ENUM, "A run or a PUT opens it again.",
          .choices = FIELD_CHOICES("open", "ended"), .flags = FIELD_READ_ONLY),
    FIELD("protected", BOOL, "It has read what may not leave. This can't be undone.",
          .fallback = "false"),
    FIELD("max_runs", INT, "A budget below the configuration's. It can only be lowered.",
          .max = 10000, .flags = FIELD_NULLABLE),
    FIELD("links", LIST,
          "The URLs that the person gave. A model may pull exactly these, whatever the network "
          "policy. A list replaces the earlier one.",
          .max = MOST_LINKS, .item = &url_download_listed_link),
    FIELD("snapshot", BOOL, "Take a snapshot now, once, to roll the turn back to.",
          .fallback = "false"),
    FIELD("snapshot_id", STRING, "That snapshot.", .flags = FIELD_READ_ONLY | FIELD_NULLABLE),
    FIELD("runs", INT, "The runs that it has had.", .flags = FIELD_READ_ONLY),
    FIELD("created_at", TIME, "When it began.", .flags = FIELD_READ_ONLY),
    FIELD_END_AS("Turn"),
};

static int64_t idle_ms(const struct service *service)
{
    return doc_duration_ms(service->options, "limits.turn_idle_s");
}

static int open_turn(struct service *service, struct db *tx, int64_t conversation, const char *id,
                     json_t **row, struct error *err)
{
    int64_t now = clock_wall_ms();
    int found = db_row(tx, row, err,
                       "INSERT INTO turns (conversation, id, open, created_at, used_at)"
                       " SELECT serial, ?2, TRUE, ?3, ?3 FROM conversations WHERE serial = ?1"
                       " ON CONFLICT DO UPDATE SET open = TRUE, used_at = ?3"
                       " RETURNING serial, id, runs, max_runs",
                       conversation, id, now);

    wakeup_all(service, now + idle_ms(service));
    return found == 0 ? conversation_gone(err) : found;
}

static int find_latest_open(struct db *db, int64_t conversation, json_t **row, struct error *err)
{
    return db_row(db, row, err,
                  "SELECT serial, id, runs, max_runs FROM turns INDEXED BY open_turns"
                  " WHERE conversation = ? AND open ORDER BY used_at DESC, serial DESC LIMIT 1",
                  conversation);
}

static int64_t budget_of(const json_t *row, int64_t most_runs)
{
    return doc_get(row, "max_runs") && doc_int(row, "max_runs") < most_runs
               ? doc_int(row, "max_runs")
               : most_runs;
}

int turn_budget(struct db *db, int64_t conversation, const char *id, int64_t *most_runs,
                struct error *err)
{
    AUTO_JSON json_t *row = NULL;
    int found =
        *id ? db_row(db, &row, err, "SELECT max_runs FROM turns WHERE conversation = ? AND id = ?",
                     conversation, id)
            : find_latest_open(db, conversation, &row, err);

    *most_runs = budget_of(row, *most_runs);
    return found;
}

int turn_charge(struct db *tx, struct run *run, int64_t most_runs, struct error *err)
{
    const char *id = run->caller.turn;
    AUTO_JSON json_t *row = NULL;
    int found = *id ? open_turn(run->service, tx, run->conversation, id, &row, err)
                    : find_latest_open(tx, run->conversation, &row, err);

    run->turn = doc_int(row, "serial");
    if (found <= 0 || most_runs == TURN_UNCOUNTED)
        return found;
    most_runs = budget_of(row, most_runs);
    if (doc_int(row, "runs") >= most_runs)
        return error_set(err, ERROR_FORBIDDEN, "turn_budget_spent",
                         "the turn \"%s\" has had its %d runs; answer with what is known so far%s",
                         doc_text(row, "id"), (int)most_runs,
                         *id ? "" : " (a run without Alcove-Turn counts against the open turn)");
    /* Only its name keeps a turn open, unless its end would open the network amid the work. */
    return db_exec(tx, err,
                   "UPDATE turns SET runs = runs + 1, used_at = iif(protected, ?, used_at)"
                   " WHERE serial = ?",
                   clock_wall_ms(), run->turn);
}

int turn_refund(struct db *db, int64_t serial, struct error *err)
{
    return db_exec(db, err, "UPDATE turns SET runs = runs - 1 WHERE serial = ?", serial);
}

int turn_touch(struct db *db, int64_t serial, struct error *err)
{
    return db_exec(db, err, "UPDATE turns SET used_at = ? WHERE serial = ?", clock_wall_ms(),
                   serial);
}

json_t *turn_get(struct db *db, int64_t conversation, const char *id, struct error *err)
{
    json_t *row = NULL;

    if (db_row(db, &row, err,
               "SELECT t.id, iif(open, 'open', 'ended') AS state, protected, max_runs, runs,"
               " links, s.id AS snapshot_id, t.created_at FROM turns t"
               " LEFT JOIN snapshots s ON s.conversation = t.conversation AND s.turn = t.id"
               " WHERE t.conversation = ? AND t.id = ?",
               conversation, id) == 0)
        error_fill(err, ERROR_NOT_FOUND, "turn_not_found", "the conversation has no turn \"%s\"",
                   id);
    if (row)
        json_object_set_new(row, "snapshot", json_boolean(doc_get(row, "snapshot_id")));
    return row;
}

json_t *turn_put(struct service *service, const struct caller *caller,
                 const struct conversation *of, const char *id, const json_t *input, bool *created,
                 struct error *err)
{
    int64_t conversation = of->serial;
    AUTO_JSON json_t *old = NULL, *row = NULL, *snapshot = NULL;
    AUTO_TX struct db *tx = db_begin(service->db, err);
    const json_t *links = doc_get(input, "links");
    bool protect = doc_bool(input, "protected");

    if (!tx ||
        db_row(tx, &old, err, "SELECT 1 FROM turns WHERE conversation = ? AND id = ?", conversation,
               id) < 0 ||
        open_turn(service, tx, conversation, id, &row, err) < 0 ||
        db_exec(tx, err,
                "UPDATE turns SET protected = max(protected, ?1), max_runs = iif(?2,"
                " min(ifnull(max_runs, ?3), ?3), max_runs), protected_by = CASE WHEN NOT ?1 THEN "
                "protected_by"
                " WHEN NOT protected OR protected_by = ?5 THEN ?5 END WHERE serial = ?4",
                protect, doc_get(input, "max_runs") != NULL, doc_int(input, "max_runs"),
                doc_int(row, "serial"), db_nonempty(caller->user)) < 0 ||
        (links && db_exec(tx, err, "UPDATE turns SET links = ? WHERE serial = ?", links,
                          doc_int(row, "serial")) < 0) ||
        db_commit(tx, protect ? DB_DURABLE : DB_FAST, err) < 0)
        return NULL;
    *created = !old;
    slot_touch(service, conversation);
    if (protect_apply(service, conversation, err) < 0)
        return NULL;
    if (doc_bool(input, "snapshot"))
        snapshot = snapshot_take(service, of, NULL, id, err);
    if (doc_bool(input, "snapshot") && !snapshot)
        return NULL;
    return turn_get(service->db, conversation, id, err);
}

static int end_processes(struct sandbox_slot *slot, int64_t turn, struct error *err)
{
    if (!slot_sandbox(slot) || !slot_config(slot)->end_processes_with_turn)
        return 0;
    /* There a process can hide from all but the service's own stop. */
    if (slot_sandbox(slot)->is_distant && slot_is_network_closed(slot) &&
        conversation_is_protected(slot_db(slot), slot_conversation(slot), err) <= 0)
        return lifecycle_stop(slot, err);
    context_end_tagged_cells(slot_sandbox(slot), (uint64_t)turn);
    if (slot_sandbox(slot)->ops->kill_tagged(slot_sandbox(slot), (uint64_t)turn, err) < 0)
        return -1;
    return lifecycle_resume(slot, err);
}

/*
 * Its processes end before the network reopens. The slot's lock has been held since before the
 * turn was marked as over, or any other call could have reopened it first.
 */
static void finish_turn(struct sandbox_slot *slot, int64_t turn)
{
    struct error err;

    if (end_processes(slot, turn, &err) < 0) {
        log_warn("end a turn's processes: %s", err.detail);
        if (slot_is_network_closed(slot) && lifecycle_stop(slot, &err) < 0)
            log_warn("stop a sandbox after a protected turn: %s", err.detail);
    }
    if (protect_reconcile(slot, &err) < 0)
        log_warn("reopen the network after a turn: %s", err.detail);
}

/* Ending it opens the network, so whoever is not the owner lifts only their own mark. */
static int check_may_end(const struct caller *caller, const struct conversation *of,
                         const json_t *turn, struct error *err)
{
    if (!doc_bool(turn, "protected") || text_equal(doc_text(turn, "protected_by"), caller->user))
        return 0;
    return conversation_check_access(caller, of, CONVERSATION_MANAGE, err);
}

json_t *turn_end(struct service *service, const struct caller *caller,
                 const struct conversation *of, const char *id, struct error *err)
{
    int64_t conversation = of->serial;
    AUTO_SLOT struct sandbox_slot *slot = slot_ref(service, caller->workspace, conversation);
    SLOT_LOCK(slot);
    AUTO_TX struct db *tx = db_begin(service->db, err);
    AUTO_JSON json_t *open = NULL;

    /* A turn in which nothing ran is unknown until now, and ending it is no error. */
    if (!tx ||
        db_row(tx, &open, err,
               "SELECT serial, protected, protected_by FROM turns"
               " WHERE conversation = ? AND id = ? AND open",
               conversation, id) < 0 ||
        check_may_end(caller, of, open, err) < 0 ||
        db_exec(tx, err,
                "INSERT INTO turns (conversation, id, open, created_at, used_at)"
                " SELECT serial, ?2, FALSE, ?3, ?3 FROM conversations WHERE serial = ?1"
                " ON CONFLICT DO UPDATE SET open = FALSE",
                conversation, id, clock_wall_ms()) < 0 ||
        db_commit(tx, DB_FAST, err) < 0)
        return NULL;
    slot_touch(service, conversation);
    if (open)
        finish_turn(slot, doc_int(open, "serial"));
    return turn_get(service->db, conversation, id, err);
}

/* Unless it was used again since it was found. One with a run going on is not idle. */
static int end_if_idle(struct service *service, const json_t *row, struct error *err)
{
    AUTO_SLOT struct sandbox_slot *slot =
        slot_ref(service, doc_text(row, "workspace"), doc_int(row, "conversation"));
    SLOT_LOCK(slot);
    int64_t serial = doc_int(row, "serial");
    int ended;

    if (run_any_in_turn(service, serial))
        return turn_touch(service->db, serial, err);
    ended =
        db_exec(service->db, err, "UPDATE turns SET open = FALSE WHERE serial = ? AND used_at = ?",
                serial, doc_int(row, "used"));
    if (ended > 0)
        finish_turn(slot, serial);
    return ended;
}

int turn_end_idle(struct service *service, int64_t *due_at, struct error *err)
{
    AUTO_JSON json_t *rows = db_rows(
        service->db, err,
        "SELECT serial, conversation, used_at AS used, used_at + ? AS due,"
        " (SELECT workspace FROM conversations c WHERE c.serial = conversation) AS workspace"
        " FROM turns INDEXED BY open_turns_by_use WHERE open ORDER BY used_at LIMIT ?",
        idle_ms(service), due_work_batch(service));

    return rows ? due_work_run(service, rows, end_if_idle, due_at, err) : -1;
}
