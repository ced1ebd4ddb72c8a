#include "store/blob/blob_worker.h"

#include <inttypes.h>
#include <sys/param.h>

#include "alcove/base/clock.h"
#include "alcove/base/log.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/base/worker.h"
#include "alcove/store/blob/blob_folder.h"
#include "alcove/store/blob/blob_object.h"
#include "store/blob/bucket_owner.h"

#define BATCH 100
#define CHUNK_BYTES (256U << 10)
#define RETRY_MS 1000 /* and twice as long each time, up to the next */
#define LONGEST_RETRY_MS 30000
#define ONE_FILE_RETRY_MS 3600000 /* for one file that fails while others don't */
#define MOST_FAILURES 3           /* in a row, after which the store is taken to be the cause */

enum task {
    MAINTAIN,
    MOVE,
    TASKS
};

struct blob_worker {
    struct blob_router *router;
    struct worker thread;
    int64_t started_at;
    int64_t retry_ms[TASKS]; /* 0 after a success */

    struct lock lock;      /* for what follows */
    int64_t due_at[TASKS]; /* monotonic */
    char moving[ID_SIZE];
    bool moving_removed;
};

/* One round of moves. */
struct move_round {
    struct blob_worker *worker;
    struct blob_router_kind *kind;
    int64_t moved, left;
    int failures;
    bool store_down; /* by a store that is unavailable */
};

static void schedule(struct blob_worker *worker, enum task task, int64_t after_ms)
{
    int64_t due_at = clock_mono_ms() + (after_ms > 0 ? after_ms : 0);
    LOCK(&worker->lock);

    worker->due_at[task] = MIN(worker->due_at[task], due_at);
    worker_wake_at(&worker->thread, due_at);
}

void blob_worker_schedule_removals(struct blob_worker *worker)
{
    schedule(worker, MAINTAIN, 0);
}

void blob_worker_schedule_moves(struct blob_worker *worker)
{
    schedule(worker, MOVE, 0);
}

static bool take_if_due(struct blob_worker *worker, enum task task)
{
    LOCK(&worker->lock);

    if (worker->due_at[task] > clock_mono_ms())
        return false;
    worker->due_at[task] = CLOCK_NEVER;
    return true;
}

static void retry(struct blob_worker *worker, enum task task)
{
    int64_t *wait_ms = &worker->retry_ms[task];

    *wait_ms = *wait_ms ? MIN(2 * *wait_ms, LONGEST_RETRY_MS) : RETRY_MS;
    schedule(worker, task, *wait_ms);
}

static int postpone(struct db *db, const json_t *row, bool failed, struct error *err)
{
    return db_exec(db, err,
                   "UPDATE objects SET due_at = ? + min(? << min(tries, 20), ?), tries = tries + ?"
                   " WHERE serial = ?",
                   clock_wall_ms(), RETRY_MS, ONE_FILE_RETRY_MS, failed, doc_int(row, "serial"));
}

/* Or a power cut could bring back as stored what has been removed. */
static int make_durable(struct db *db, struct error *err)
{
    AUTO_TX struct db *tx = db_begin(db, err);

    return tx ? db_commit(tx, DB_DURABLE, err) : -1;
}

static int remove_batch(struct blob_router *router, struct s3 *bucket, const json_t *rows,
                        struct error *err)
{
    if (json_array_size(rows) && make_durable(router->db, err) < 0)
        return -1;
    DOC_EACH (row, rows) {
        int removed = blob_object_remove(router, bucket, row, err);
        struct error unrecorded;

        if (removed <= 0 && postpone(router->db, row, removed < 0, removed ? &unrecorded : err) < 0)
            return -1;
        if (removed < 0)
            return error_wrap(err, "remove %s", doc_text(row, "key"));
    }
    return 0;
}

static int schedule_next_removal(struct blob_worker *worker, int64_t claim, struct error *err)
{
    int64_t due_at = 0;
    int found = db_int(worker->router->db, &due_at, err,
                       "SELECT due_at FROM objects WHERE claim = ? AND state = 'unwanted'"
                       " ORDER BY due_at LIMIT 1",
                       claim);

    if (found > 0)
        schedule(worker, MAINTAIN, due_at - clock_wall_ms());
    return found;
}

static int maintain_own_claim(struct blob_worker *worker, struct s3 *bucket, const json_t *claim,
                              struct error *err)
{
    struct blob_router *router = worker->router;
    int64_t serial = doc_int(claim, "serial"), renewed_at = doc_time_ms(claim, "renewed_at");
    AUTO_JSON json_t *rows =
        db_rows(router->db, err,
                "SELECT serial, id, key, pieces FROM objects"
                " WHERE claim = ? AND state = 'unwanted' AND due_at <= ? ORDER BY due_at LIMIT ?",
                serial, clock_wall_ms(), BATCH);
    int ours = 1;

    if (!rows)
        return -1;
    if (json_array_size(rows) || renewed_at < worker->started_at ||
        llabs(clock_wall_ms() - renewed_at) >= BUCKET_OWNER_RENEW_MS / 2)
        ours = bucket_owner_renew(router, bucket, claim, err);
    if (ours == 0) {
        schedule(worker, MAINTAIN, 0);
        schedule(worker, MOVE, 0);
    }
    if (ours <= 0)
        return ours;
    if (remove_batch(router, bucket, rows, err) < 0 ||
        schedule_next_removal(worker, serial, err) < 0)
        return -1;
    return doc_bool(claim, "current") ? 0 : bucket_owner_end_if_empty(router, bucket, claim, err);
}

static int maintain_claim(struct blob_worker *worker, const json_t *claim, struct error *err)
{
    struct blob_router *router = worker->router;
    struct s3 *bucket = blob_router_find_bucket(router->buckets, doc_text(claim, "address"), err);
    int64_t serial = doc_int(claim, "serial"), one;
    int in_use;

    if (!doc_text(claim, "owner")) {
        if (db_exec(router->db, err, "DELETE FROM objects WHERE claim = ? AND state = 'unwanted'",
                    serial) < 0)
            return -1;
        /* A blob that was being written when the claim was disowned ends up here. */
        if (!worker->retry_ms[MOVE])
            schedule(worker, MOVE, BUCKET_OWNER_RENEW_MS);
        return bucket_owner_end_if_empty(router, NULL, claim, err);
    }
    if (bucket)
        return maintain_own_claim(worker, bucket, claim, err);
    in_use = db_int(router->db, &one, err, "SELECT 1 FROM objects WHERE claim = ?", serial);
    if (in_use > 0)
        return error_set(err, ERROR_CONFLICT, "storage_left_behind",
                         "deleted files are still there; name that bucket in [storage.previous]");
    return in_use < 0 ? -1 : bucket_owner_end_if_empty(router, NULL, claim, err);
}

/* Only the first failure of a series is logged. */
static void maintain_claims(struct blob_worker *worker)
{
    struct error err;
    AUTO_JSON json_t *claims = db_rows(worker->router->db, &err, "SELECT * FROM claims");
    bool failed = !claims;

    DOC_EACH (claim, claims) {
        if (maintain_claim(worker, claim, &err) >= 0)
            continue;
        failed = true;
        if (!worker->retry_ms[MAINTAIN] && !*worker->router->stopping)
            log_warn("look after %s/%s/: %s", doc_text(claim, "address"), doc_text(claim, "folder"),
                     err.detail);
    }
    if (failed)
        retry(worker, MAINTAIN);
    else
        worker->retry_ms[MAINTAIN] = 0;
    if (json_array_size(claims))
        schedule(worker, MAINTAIN, BUCKET_OWNER_RENEW_MS);
}

void blob_worker_note_removal(struct blob_worker *worker, const char *id)
{
    LOCK(&worker->lock);

    worker->moving_removed |= text_equal(worker->moving, id);
}

/* Gives whether the one before was removed meanwhile. */
static bool set_moving(struct blob_worker *worker, const char *id)
{
    LOCK(&worker->lock);
    bool removed = worker->moving_removed;

    TEXT_COPY(worker->moving, id);
    worker->moving_removed = false;
    return removed;
}

static int fail_stopping(struct error *err)
{
    return error_set(err, ERROR_UNAVAILABLE, "stopping", "the daemon is stopping");
}

static int copy(const struct blob_router *router, struct blob *from, struct blob *to,
                struct error *err)
{
    AUTO_FREE char *chunk = mem_resize(NULL, CHUNK_BYTES, 1);
    ssize_t got;

    while ((got = from->ops->read(from, chunk, CHUNK_BYTES, err)) > 0)
        if (*router->stopping ? fail_stopping(err) < 0
                              : to->ops->write(to, chunk, (size_t)got, err) < 0)
            return -1;
    return (int)got;
}

static int move_to_bucket(struct blob_router_kind *kind, struct blob *from, struct error *err)
{
    AUTO(blob_close) struct blob *to = blob_object_create(kind, from->id, err);
    int result;

    if (!to || copy(kind->router, from, to, err) < 0)
        return -1;
    result = to->ops->finish(to, err);
    /* A commit that fails may still have put it in the old object's place. */
    if (result == 0 || err->kind != ERROR_UNAVAILABLE)
        blob_keep(TAKE(to));
    return result < 0 ? -1 : blob_folder_remove_file(kind->folder, from->id, err);
}

static int move_to_folder(struct blob_router_kind *kind, struct blob *from, struct error *err)
{
    AUTO(blob_close) struct blob *to = NULL;

    if ((kind->check_room && kind->check_room(kind->context, (int64_t)from->size, err) < 0) ||
        !(to = kind->folder->ops->create(kind->folder, err)) ||
        copy(kind->router, from, to, err) < 0 || blob_folder_finish_as(to, from->id, err) < 0)
        return -1;
    blob_keep(TAKE(to));
    return blob_object_discard(kind->router, from->id, err);
}

static int move_file(struct blob_router_kind *kind, const char *id, struct error *err)
{
    AUTO(blob_close) struct blob *file = kind->folder->ops->open(kind->folder, id, err);

    if (!file)
        return -1;
    if (kind->store.is_remote)
        return move_to_bucket(kind, file, err);
    return blob_check(file, NULL, err) < 0 ? -1 : blob_object_discard(kind->router, id, err);
}

/* A crash or a restore can leave a blob in both places. The file then counts, if it is whole. */
static int move(struct blob_router_kind *kind, const char *id, struct error *err)
{
    AUTO(blob_close) struct blob *object = NULL;
    bool had_file;
    int found;

    if (move_file(kind, id, err) >= 0)
        return 0;
    if (!text_equal(err->code, BLOB_DAMAGED))
        return -1;
    had_file = err->errnum != ENOENT;
    found = blob_object_open(kind, id, &object, err);
    if (found <= 0)
        return had_file ? -1 : found;
    return (kind->store.is_remote ? move_to_bucket : move_to_folder)(kind, object, err);
}

/* Fails only if there is no point in going on with the others from the same place. */
static int visit(void *context, const char *id, struct error *err)
{
    struct move_round *moves = context;
    struct blob_worker *worker = moves->worker;
    struct blob_store *store = &moves->kind->store;
    struct error ignored;
    int result;

    if (take_if_due(worker, MAINTAIN))
        maintain_claims(worker);
    set_moving(worker, id);
    result = move(moves->kind, id, err);
    if (set_moving(worker, ""))
        store->ops->remove(store, id, &ignored);
    schedule(worker, MAINTAIN, RETRY_MS); /* the old object is unwanted now */
    if (*worker->router->stopping)
        return fail_stopping(err);
    if (result >= 0) {
        moves->moved++;
        moves->failures = 0;
        return 0;
    }
    moves->left++;
    if (!worker->retry_ms[MOVE])
        log_warn("move the stored file %s, which stays where it is for now: %s", id, err->detail);
    if (!text_equal(err->code, S3_UNAVAILABLE))
        return 0;
    moves->store_down = true;
    return ++moves->failures < MOST_FAILURES ? 0 : -1;
}

static int empty_claim(struct move_round *moves, int64_t claim, struct error *err)
{
    struct blob_router *router = moves->worker->router;
    int64_t after = 0;

    for (;;) {
        AUTO_JSON json_t *rows =
            db_rows(router->db, err,
                    "SELECT serial, id, shelf FROM objects WHERE claim = ? AND state = 'stored'"
                    " AND due_at = 0 AND serial > ? ORDER BY serial LIMIT ?",
                    claim, after, BATCH);

        if (!json_array_size(rows))
            return rows ? 0 : -1;
        DOC_EACH (row, rows) {
            bool is_blob =
                text_equal(doc_text(row, "shelf"), router->kinds[BLOB_ROUTER_BLOBS].name);

            after = doc_int(row, "serial");
            moves->kind = &router->kinds[is_blob ? BLOB_ROUTER_BLOBS : BLOB_ROUTER_WORKDIRS];
            if (visit(moves, doc_text(row, "id"), err) < 0)
                return -1;
        }
    }
}

static void move_all(struct blob_worker *worker)
{
    struct blob_router *router = worker->router;
    struct move_round moves = {.worker = worker};
    struct error err;
    AUTO_JSON json_t *claims =
        db_rows(router->db, &err, "SELECT serial FROM claims WHERE NOT current");
    const struct s3 *current = router->buckets[BLOB_ROUTER_CURRENT];

    moves.store_down = !claims;
    for (size_t i = 0; i < BLOB_ROUTER_KINDS && current; i++) {
        struct blob_store *folder = router->kinds[i].folder;

        moves.kind = &router->kinds[i];
        moves.store_down |= folder->ops->each_old(folder, visit, &moves, &err) < 0;
    }
    DOC_EACH (claim, claims) {
        moves.failures = 0;
        moves.store_down |= empty_claim(&moves, doc_int(claim, "serial"), &err) < 0;
    }
    if (moves.moved)
        log_info("stored files moved to %s: %" PRId64 "%s",
                 current ? s3_address(current) : "the local folders", moves.moved,
                 moves.left || moves.store_down ? ", with more to come" : ", which is all");
    if (moves.store_down) {
        retry(worker, MOVE);
        return;
    }
    worker->retry_ms[MOVE] = 0;
    if (moves.left)
        schedule(worker, MOVE, ONE_FILE_RETRY_MS);
}

static int64_t run_round(void *argument)
{
    struct blob_worker *worker = argument;

    if (*worker->router->stopping)
        return CLOCK_NEVER;
    if (take_if_due(worker, MAINTAIN))
        maintain_claims(worker);
    if (take_if_due(worker, MOVE))
        move_all(worker);

    LOCK(&worker->lock);

    return MIN(worker->due_at[MAINTAIN], worker->due_at[MOVE]);
}

int blob_worker_start(struct blob_router *router, struct error *err)
{
    struct blob_worker *worker = router->worker = NEW(struct blob_worker);

    *worker = (struct blob_worker){.router = router,
                                   .started_at = clock_wall_ms(),
                                   .lock = LOCK_INIT(LOCK_BLOB_WORKER),
                                   .thread = WORKER_INIT(0)};
    return worker_start(&worker->thread, "a thread", run_round, worker, err);
}

void blob_worker_stop(struct blob_worker *worker)
{
    if (worker)
        worker_stop(&worker->thread);
    free(worker);
}
