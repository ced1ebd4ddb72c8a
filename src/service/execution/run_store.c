#include "alcove/service/execution/run_store.h"

#include <string.h>

#include "alcove/base/text.h"
#include "alcove/crypto/sha256.h"
#include "alcove/service/core/notice.h"
#include "alcove/service/execution/run_show.h"
#include "alcove/service/slots/slot.h"

#define KEY_LIFE_MS (INT64_C(3600000) * RUN_STORE_KEY_HOURS)
#define OUTPUT_LOST "output_lost"
/* A tool's run is never a cell. Its trace's `cell` has this member, if its output had screens. */
#define SCREENS "screens"

static void hash(const json_t *doc, char hex[SHA256_HEX_SIZE])
{
    AUTO_FREE char *text = json_dumps(doc, JSON_COMPACT | JSON_SORT_KEYS);

    sha256_hex(text, strlen(text), hex, SHA256_HEX_SIZE);
}

void run_store_make_key(const struct run_request *request, struct run_store_key *key)
{
    const struct caller *caller = request->caller;
    AUTO_JSON json_t *scope = NULL;

    *key = (struct run_store_key){0};
    if (!request->idempotency_key)
        return;
    /* A person's key is part of it: without a user, it must not reach a back end's runs. */
    scope = json_pack("[s, s?, s, s, o]", caller->workspace, request->conversation, caller->user,
                      *caller->user || caller->role == ROLE_BACKEND ? "" : caller->key,
                      doc_string(request->idempotency_key));
    hash(scope, key->key);
    hash(request->body, key->request);
}

static enum run_status status_named(const char *name)
{
    enum run_status status = RUN_RUNNING + 1;

    while (run_statuses[status] && !text_equal(run_statuses[status], name))
        status++;
    /* What is neither going on nor recorded as ended lost its record to a full volume. */
    return run_statuses[status] ? status : RUN_INTERRUPTED;
}

/* For a row whose run is not going on. If it still says so, the run's end was never stored. */
static void note_lost_output(const json_t *row)
{
    if (text_equal(doc_text(row, "status"), run_statuses[RUN_RUNNING]))
        notice_add(doc_get(row, "record.notices"), OUTPUT_LOST,
                   "The daemon could not record this run's end. Its output is as it was last "
                   "stored, and what it printed after that is missing.");
}

static struct run *from_row(struct service *service, const json_t *row)
{
    struct run *run = run_new(service, NULL, NULL);

    TEXT_COPY(run->id, doc_text(row, "id"));
    run->serial = doc_int(row, "serial");
    run->conversation = doc_int(row, "conversation");
    run->status = status_named(doc_text(row, "status"));
    note_lost_output(row);
    run->record = json_incref(doc_get(row, "record"));
    DOC_EACH (notice, doc_get(run->record, "notices"))
        run->lacks_end |= text_equal(doc_text(notice, "code"), OUTPUT_LOST);
    run->request = json_incref(doc_get(row, "request"));
    run->screen_texts = json_incref(doc_get(row, "cell." SCREENS));
    run->cell = run->screen_texts ? NULL : json_incref(doc_get(row, "cell"));
    capture_restore(&run->output[0], doc_get(row, "stdout"), (size_t)doc_int(row, "stdout_gap"),
                    (uint64_t)doc_int(row, "stdout_chars"));
    capture_restore(&run->output[1], doc_get(row, "stderr"), (size_t)doc_int(row, "stderr_gap"),
                    (uint64_t)doc_int(row, "stderr_chars"));
    return run;
}

/* A run leaves the registry only after its row is complete, so this order misses nothing. */
static int load(struct service *service, struct db *db, const char *id, struct run **run,
                struct error *err)
{
    AUTO_JSON json_t *row = NULL;
    int found;

    if ((*run = run_find(service, id)))
        return 1;
    found =
        db_row(db, &row, err, "SELECT * FROM runs JOIN traces ON run = serial WHERE id = ?", id);
    if (found > 0)
        *run = from_row(service, row);
    return found;
}

int run_store_join(struct service *service, struct db *db, const struct run_store_key *key,
                   struct run **run, struct error *err)
{
    AUTO_JSON json_t *row = NULL;
    int found = !*key->key ? 0
                           : db_row(db, &row, err,
                                    "SELECT id, request_hash FROM runs"
                                    " WHERE idempotency_key = ? AND created_at > ?",
                                    key->key, clock_wall_ms() - KEY_LIFE_MS);

    if (found <= 0)
        return found;
    if (!text_equal(doc_text(row, "request_hash"), key->request))
        return error_set(err, ERROR_UNPROCESSABLE, "idempotency_key_reused",
                         "this Idempotency-Key was used with another body; use a new key");
    return load(service, db, doc_text(row, "id"), run, err);
}

int run_store_insert(struct db *tx, struct run *run, const struct run_store_key *key,
                     struct error *err)
{
    if (!run->conversation && !*key->key)
        return 0;
    if (db_int(tx, &run->serial, err,
               "INSERT INTO runs (id, workspace, conversation, status, created_at, idempotency_key,"
               " request_hash, record) VALUES (?, ?, nullif(?, 0), ?, ?, ?, ?, ?) RETURNING serial",
               run->id, run->caller.workspace, run->conversation, run_statuses[run->status],
               clock_wall_ms(), db_nonempty(key->key), db_nonempty(key->request), run->record) < 0)
        return -1;
    return db_exec(tx, err, "INSERT INTO traces (run, request) VALUES (?, ?)", run->serial,
                   run->request);
}

int run_store_update(struct db *tx, struct run *run, enum run_status status, struct error *err)
{
    const struct capture *out = &run->output[0], *error = &run->output[1];
    AUTO_JSON json_t *screens = NULL;
    LOCK(&run->lock);

    if (!run->serial)
        return 1;
    if (run->screens[0] || run->screens[1])
        screens = json_pack("{s:o}", SCREENS, run_show_screens(run));
    if ((out->characters + error->characters > 0 || run->cell) &&
        db_exec(tx, err,
                "UPDATE traces SET stdout = ?, stdout_gap = ?, stdout_chars = ?,"
                " stderr = ?, stderr_gap = ?, stderr_chars = ?, cell = ? WHERE run = ?",
                DB_BYTES(buf_text(&out->text), out->text.length), (int64_t)out->gap_at,
                (int64_t)out->characters, DB_BYTES(buf_text(&error->text), error->text.length),
                (int64_t)error->gap_at, (int64_t)error->characters, screens ? screens : run->cell,
                run->serial) < 0)
        return -1;
    return db_exec(tx, err, "UPDATE runs SET status = ?, record = ? WHERE serial = ?",
                   run_statuses[status], run->record, run->serial);
}

int run_store_save(struct run *run, struct error *err)
{
    AUTO_TX struct db *tx = db_begin(run->service->db, err);

    if (!tx || run_store_update(tx, run, RUN_RUNNING, err) < 0)
        return -1;
    return db_commit(tx, DB_FAST, err);
}

int run_store_delete(struct db *tx, const struct run *run, struct error *err)
{
    return db_exec(tx, err, "DELETE FROM runs WHERE serial = ?", run->serial);
}

struct run *run_store_open(struct service *service, int64_t conversation, const char *id,
                           struct error *err)
{
    AUTO(run_unref) struct run *run = NULL;

    if (load(service, service->db, id, &run, err) < 0)
        return NULL;
    if (run && run->conversation == conversation)
        return TAKE(run);
    return error_null(
        error_set(err, ERROR_NOT_FOUND, "run_not_found", "the conversation has no run \"%s\"", id));
}

/* The whole of a waiting run's approval is in memory alone. */
static void add_undecided(struct service *service, json_t *row)
{
    AUTO(run_unref) struct run *run = run_find(service, doc_text(row, "id"));

    if (run)
        json_object_update_new(row, run_show_start(run));
}

json_t *run_store_list(struct service *service, int64_t conversation, const char *status,
                       const struct page *page, struct error *err)
{
    json_t *rows = db_rows(service->db, err,
                           "SELECT id, status, record, serial AS cursor FROM runs"
                           " WHERE conversation = ? AND serial < ? AND status = ifnull(?, status)"
                           " ORDER BY serial DESC LIMIT ?",
                           conversation, page->before_number, status, page->fetch);
    bool any_running = false;

    DOC_EACH (row, rows) {
        bool is_running = text_equal(doc_text(row, "status"), run_statuses[RUN_RUNNING]);

        any_running |= is_running;
        if (is_running && slot_is_conversation_paused(service, conversation))
            json_object_set_new(row, "paused", json_true());
        json_object_update(row, doc_get(row, "record"));
        json_object_del(row, "record");
        if (text_equal(doc_text(row, "status"), run_statuses[RUN_AWAITING_APPROVAL]))
            add_undecided(service, row);
    }
    if (any_running)
        slot_touch(service, conversation);
    return rows;
}

int run_store_recover(struct db *db, struct error *err)
{
    AUTO_TX struct db *tx = db_begin(db, err);
    AUTO_JSON json_t *rows = tx ? db_rows(tx, err,
                                          "SELECT serial, status, record FROM runs"
                                          " WHERE status IN ('running', 'awaiting_approval')")
                                : NULL;

    DOC_EACH (row, rows) {
        note_lost_output(row);
        if (db_exec(tx, err, "UPDATE runs SET status = 'interrupted', record = ? WHERE serial = ?",
                    doc_get(row, "record"), doc_int(row, "serial")) < 0)
            return -1;
    }
    return rows ? db_commit(tx, DB_FAST, err) : -1;
}

int run_store_expire(struct service *service, int64_t *due_at, struct error *err)
{
    int64_t oldest;
    int found = db_int(service->db, &oldest, err,
                       "SELECT created_at FROM runs WHERE conversation IS NULL"
                       " ORDER BY serial LIMIT 1");

    *due_at = found > 0 ? oldest + KEY_LIFE_MS : CLOCK_NEVER;
    if (found < 0 || *due_at > clock_wall_ms())
        return found;
    return db_exec(service->db, err,
                   "DELETE FROM runs WHERE serial IN (SELECT serial FROM runs"
                   " WHERE conversation IS NULL ORDER BY serial LIMIT 100) AND created_at <= ?",
                   clock_wall_ms() - KEY_LIFE_MS);
}
