#include "alcove/service/core/audit.h"

#include <string.h>

#include "alcove/base/clock.h"
#include "alcove/base/log.h"
#include "alcove/base/text.h"
#include "alcove/service/core/service.h"
#include <math.h>

#define REPEAT_MS 600000

static int insert_command(struct db *db, const struct audit_command *command, const char *refusal,
                          int64_t *record, struct error *err)
{
    const struct caller *caller = command->caller;
    const char *text = command->command ? command->command : "";
    /* Enough bytes that a character cut in half lies beyond those that are kept. */
    AUTO_FREE char *start = text_mend(text, strnlen(text, 4 * (size_t)(AUDIT_COMMAND_CHARS + 1)));

    start[text_head(start, strlen(start), AUDIT_COMMAND_CHARS)] = '\0';
    return db_int(db, record, err,
                  "INSERT INTO audit (created_at, kind, outcome, refusal, workspace, user, channel,"
                  " key, role, conversation, turn, run, agent, config, interface, command)"
                  " VALUES (?, 'command', ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING id",
                  clock_wall_ms(), refusal ? "refused" : "running", refusal, caller->workspace,
                  db_nonempty(caller->user), caller->channel, db_nonempty(caller->key),
                  caller_role_name(caller->role), db_nonempty(command->conversation),
                  db_nonempty(command->turn), db_nonempty(command->run),
                  db_nonempty(command->agent), db_nonempty(command->config), command->interface,
                  start);
}

static int add_usage(struct db *db, int64_t record, struct error *err)
{
    return db_exec(
        db, err,
        "INSERT INTO usage SELECT workspace, ifnull(user, ''), created_at / 86400000,"
        " outcome NOT IN ('refused', 'denied'), outcome IN ('refused', 'denied'),"
        " ifnull(duration_ms, 0) FROM audit WHERE id = ?"
        " ON CONFLICT DO UPDATE SET runs = runs + excluded.runs,"
        " refused = refused + excluded.refused, duration_ms = duration_ms + excluded.duration_ms",
        record);
}

int audit_start(struct db *db, const struct audit_command *command, int64_t *record,
                struct error *err)
{
    return insert_command(db, command, NULL, record, err) < 0 ? -1 : 0;
}

int audit_refuse(struct db *db, const struct audit_command *command, const char *code,
                 struct error *err)
{
    int64_t record = 0;

    return insert_command(db, command, code, &record, err) < 0 ? -1 : add_usage(db, record, err);
}

static json_t *summarise(const json_t *artifacts)
{
    json_t *summary = json_array();

    DOC_EACH (item, artifacts)
        json_array_append_new(summary,
                              json_pack("{s:O?, s:O?, s:O?}", "id", doc_get(item, "id"), "name",
                                        doc_get(item, "name"), "size", doc_get(item, "size")));
    return summary;
}

int audit_decide(struct db *db, int64_t record, const char *decision, const char *approver,
                 struct error *err)
{
    return db_exec(db, err, "UPDATE audit SET decision = ?, approver = ? WHERE id = ?", decision,
                   approver, record);
}

int audit_explain(struct db *db, int64_t record, const char *code, struct error *err)
{
    return db_exec(db, err, "UPDATE audit SET refusal = ? WHERE id = ?", code, record);
}

int audit_finish(struct db *db, int64_t record, const struct audit_result *result,
                 struct error *err)
{
    AUTO_JSON json_t *artifacts = summarise(result->artifacts);
    int changed = db_exec(
        db, err,
        "UPDATE audit SET outcome = ?, exit_code = iif(?, ?, NULL), duration_ms = ?,"
        " artifacts = ? WHERE id = ? AND outcome = 'running'",
        result->outcome, result->exited, result->exit_code, result->duration_ms, artifacts, record);

    return changed <= 0 ? changed : add_usage(db, record, err);
}

int audit_eviction(struct db *tx, const char *action, const json_t *owner, const json_t *facts,
                   struct error *err)
{
    return db_exec(
        tx, err,
        "INSERT INTO audit (created_at, kind, outcome, workspace, user, conversation,"
        " action, target, changes) VALUES (?1, 'change', 'succeeded', ?2, ?3, ?4, ?5, ?4, ?6)",
        clock_wall_ms(), doc_text(owner, "workspace"), doc_text(owner, "user"),
        doc_text(owner, "conversation"), action, facts);
}

static int find_repeated(struct db *db, const struct audit_file *file, struct error *err)
{
    const struct caller *caller = file->caller;

    return db_exists(db, err,
                     "SELECT 1 FROM audit INDEXED BY audit_by_file WHERE kind = 'file'"
                     " AND conversation = ? AND action = ? AND target IS ? AND created_at > ?"
                     " AND workspace = ? AND key IS ? AND user IS ? AND interface = ?"
                     " AND changes IS ? AND outcome = ?",
                     file->conversation, file->action, db_nonempty(file->target),
                     clock_wall_ms() - REPEAT_MS, caller->workspace, db_nonempty(caller->key),
                     db_nonempty(caller->user), file->interface, file->facts,
                     file->refusal ? "refused" : "succeeded");
}

static int insert_action(struct db *db, const char *kind, const struct audit_file *call,
                         struct error *err)
{
    const struct caller *caller = call->caller;

    return db_int(db, call->record ? call->record : &(int64_t){0}, err,
                  "INSERT INTO audit (created_at, kind, outcome, refusal, workspace, user, channel,"
                  " key, role, conversation, turn, interface, action, target, changes)"
                  " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING id",
                  clock_wall_ms(), kind, call->refusal ? "refused" : "succeeded", call->refusal,
                  db_nonempty(caller->workspace), db_nonempty(caller->user),
                  db_nonempty(caller->channel), db_nonempty(caller->key),
                  caller_role_name(caller->role), call->conversation,
                  db_nonempty(call->conversation ? caller->turn : NULL), call->interface,
                  call->action, db_nonempty(call->target), call->facts);
}

int audit_change(struct db *tx, const struct caller *caller, const char *action, const char *target,
                 const json_t *changes, struct error *err)
{
    struct audit_file call = {
        .caller = caller, .action = action, .target = target, .facts = changes};

    return insert_action(tx, "change", &call, err) < 0 ? -1 : 0;
}

int audit_file(struct db *db, const struct audit_file *file, struct error *err)
{
    int status = file->only_reads || file->refusal ? find_repeated(db, file, err) : 0;

    if (status == 0)
        status = insert_action(db, "file", file, err);
    return status < 0 ? -1 : 0;
}

void audit_fail(struct db *db, int64_t record, const char *code)
{
    struct error err;

    if (record && db_exec(db, &err, "UPDATE audit SET outcome = 'failed', refusal = ? WHERE id = ?",
                          code, record) < 0)
        log_error("audit a call that failed: %s", err.detail);
}

void audit_rest(struct db *db, const struct caller *caller, const char *conversation,
                const char *interface, bool is_stop)
{
    struct audit_file call = {.caller = caller,
                              .conversation = conversation,
                              .interface = interface,
                              .action = is_stop ? "conversation.stop" : "conversation.pause",
                              .target = conversation};
    struct error err;

    if (insert_action(db, "change", &call, &err) < 0)
        log_error("audit %s: %s", call.action, err.detail);
}

int audit_refuse_anonymous(struct db *db, const char *action, const char *code, const json_t *facts,
                           struct error *err)
{
    return db_exec(db, err,
                   "INSERT INTO audit (created_at, kind, outcome, refusal, action, changes)"
                   " VALUES (?, 'change', 'refused', ?, ?, ?)",
                   clock_wall_ms(), code, action, facts);
}

int audit_recover(struct db *db, struct error *err)
{
    AUTO_TX struct db *tx = db_begin(db, err);
    AUTO_JSON json_t *rows =
        tx ? db_rows(tx, err, "SELECT id FROM audit WHERE outcome = 'running'") : NULL;

    if (!rows)
        return -1;
    DOC_EACH (row, rows)
        if (audit_finish(tx, doc_int(row, "id"), &(struct audit_result){.outcome = "interrupted"},
                         err) < 0)
            return -1;
    return db_commit(tx, DB_FAST, err);
}

/* Small batches with pauses, so that a run never waits long for the writer. */
#define BATCH 200
#define PAUSE_MS 10
#define SWEEP_EVERY_MS 3600000.0

int64_t audit_retention_round(void *data)
{
    const struct service *service = data;
    double age_ms = ceil(doc_number(service->options, "audit.retention_days") * 86400000);
    struct error err;
    int deleted;

    if (age_ms <= 0)
        return CLOCK_NEVER;
    deleted = db_exec(service->db, &err,
                      "DELETE FROM audit WHERE id IN (SELECT id FROM audit"
                      " INDEXED BY audit_by_time WHERE created_at < ? AND outcome <> 'running'"
                      " LIMIT ?)",
                      clock_wall_ms() - (int64_t)age_ms, BATCH);
    if (deleted < 0)
        log_error("delete old audit records: %s", err.detail);
    return clock_mono_ms() +
           (deleted == BATCH ? PAUSE_MS : (int64_t)fmin(SWEEP_EVERY_MS, age_ms + PAUSE_MS));
}
