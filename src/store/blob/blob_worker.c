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
#define STUBBORN_RETRY_MS 3600000 /* for one file that fails while others don't */
#define MOST_FAILURES 3           /* in a row, after which the store is taken to be the cause */

enum duty {
    TEND,
    MOVE,
    DUTIES
};

struct blob_worker {
    struct blob_router *depot;
    struct worker thread;
    int64_t started_at;
    int64_t retry_ms[DUTIES]; /* 0 after a success */

    pthread_mutex_t lock;   /* for what follows */
    int64_t due_at[DUTIES]; /* monotonic */
    char moving[ID_SIZE];
    bool moving_removed;
};

/* One round of moves. */
struct trip {
    struct blob_worker *courier;
    struct blob_router_kind *shelf;
    int64_t moved, left;
    int failures;
    bool held_up; /* by a store that is unavailable */
};

static void expect(struct blob_worker *courier, enum duty duty, int64_t after_ms)
{
    int64_t due_at = clock_mono_ms() + (after_ms > 0 ? after_ms : 0);
    LOCK(&courier->lock);

    if (due_at < courier->due_at[duty])
        courier->due_at[duty] = due_at;
    worker_wake_at(&courier->thread, due_at);
}

void blob_worker_expect_removals(struct blob_worker *courier)
{
    expect(courier, TEND, 0);
}

void blob_worker_expect_moves(struct blob_worker *courier)
{
    expect(courier, MOVE, 0);
}

static bool take_if_due(struct blob_worker *courier, enum duty duty)
{
    LOCK(&courier->lock);

    if (courier->due_at[duty] > clock_mono_ms())
        return false;
    courier->due_at[duty] = CLOCK_NEVER;
    return true;
}

static void retry(struct blob_worker *courier, enum duty duty)
{
    int64_t *wait_ms = &courier->retry_ms[duty];

    *wait_ms = *wait_ms ? 2 * *wait_ms : RETRY_MS;
    if (*wait_ms > LONGEST_RETRY_MS)
        *wait_ms = LONGEST_RETRY_MS;
    expect(courier, duty, *wait_ms);
}

static int put_off(struct db *db, const json_t *row, bool failed, struct error *err)
{
    return db_exec(db, err,
                   "UPDATE objects SET due_at = ? + min(? << min(tries, 20), ?), tries = tries + ?"
                   " WHERE serial = ?",
                   clock_wall_ms(), RETRY_MS, STUBBORN_RETRY_MS, failed, doc_int(row, "serial"));
}

/* Or a power cut could bring back as stored what has been removed. */
static int make_durable(struct db *db, struct error *err)
{
    AUTO_TX struct db *tx = db_begin(db, err);

    return tx ? db_commit(tx, DB_DURABLE, err) : -1;
}

static int remove_batch(struct blob_router *depot, struct s3 *bucket, const json_t *rows,
                        struct error *err)
{
    const json_t *row;
    size_t i;

    if (json_array_size(rows) && make_durable(depot->db, err) < 0)
        return -1;
    json_array_foreach (rows, i, row) {
        int removed = blob_object_remove(depot, bucket, row, err);
        struct error unrecorded;

        if (removed <= 0 && put_off(depot->db, row, removed < 0, removed ? &unrecorded : err) < 0)
            return -1;
        if (removed < 0)
            return error_wrap(err, "remove %s", doc_text(row, "key"));
    }
    return 0;
}

static int expect_next_removal(struct blob_worker *courier, int64_t claim, struct error *err)
{
    int64_t due_at = 0;
    int found = db_int(courier->depot->db, &due_at, err,
                       "SELECT due_at FROM objects WHERE claim = ? AND state = 'unwanted'"
                       " ORDER BY due_at LIMIT 1",
                       claim);

    if (found > 0)
        expect(courier, TEND, due_at - clock_wall_ms());
    return found;
}

static int tend_own(struct blob_worker *courier, struct s3 *bucket, const json_t *claim,
                    struct error *err)
{
    struct blob_router *depot = courier->depot;
    int64_t serial = doc_int(claim, "serial"), renewed_at = doc_time_ms(claim, "renewed_at");
    AUTO_JSON json_t *rows =
        db_rows(depot->db, err,
                "SELECT serial, id, key, pieces FROM objects"
                " WHERE claim = ? AND state = 'unwanted' AND due_at <= ? ORDER BY due_at LIMIT ?",
                serial, clock_wall_ms(), BATCH);
    int ours = 1;

    if (!rows)
        return -1;
    if (json_array_size(rows) || renewed_at < courier->started_at ||
        llabs(clock_wall_ms() - renewed_at) >= BUCKET_OWNER_RENEW_MS / 2)
        ours = bucket_owner_renew(depot, bucket, claim, err);
    if (ours == 0) {
        expect(courier, TEND, 0);
        expect(courier, MOVE, 0);
    }
    if (ours <= 0)
        return ours;
    if (remove_batch(depot, bucket, rows, err) < 0 || expect_next_removal(courier, serial, err) < 0)
        return -1;
    return doc_bool(claim, "current") ? 0 : bucket_owner_end_if_empty(depot, bucket, claim, err);
}

static int tend_one(struct blob_worker *courier, const json_t *claim, struct error *err)
{
    struct blob_router *depot = courier->depot;
    struct s3 *bucket = blob_router_find_bucket(depot->buckets, doc_text(claim, "address"), err);
    int64_t serial = doc_int(claim, "serial"), one;
    int in_use;

    if (!doc_text(claim, "owner")) {
        if (db_exec(depot->db, err, "DELETE FROM objects WHERE claim = ? AND state = 'unwanted'",
                    serial) < 0)
            return -1;
        /* A blob that was being written when the claim was disowned ends up here. */
        if (!courier->retry_ms[MOVE])
            expect(courier, MOVE, BUCKET_OWNER_RENEW_MS);
        return bucket_owner_end_if_empty(depot, NULL, claim, err);
    }
    if (bucket)
        return tend_own(courier, bucket, claim, err);
    in_use = db_int(depot->db, &one, err, "SELECT 1 FROM objects WHERE claim = ?", serial);
    if (in_use > 0)
        return error_set(err, ERROR_CONFLICT, "storage_left_behind",
                         "deleted files are still there; name that bucket in [storage.previous]");
    return in_use < 0 ? -1 : bucket_owner_end_if_empty(depot, NULL, claim, err);
}

/* Only the first failure of a series is logged. */
static void tend(struct blob_worker *courier)
{
    struct error err;
    AUTO_JSON json_t *claims = db_rows(courier->depot->db, &err, "SELECT * FROM claims");
    bool failed = !claims;
    const json_t *claim;
    size_t i;

    json_array_foreach (claims, i, claim) {
        if (tend_one(courier, claim, &err) >= 0)
            continue;
        failed = true;
        if (!courier->retry_ms[TEND] && !*courier->depot->stopping)
            log_warn("look after %s/%s/: %s", doc_text(claim, "address"), doc_text(claim, "folder"),
                     err.detail);
    }
    if (failed)
        retry(courier, TEND);
    else
        courier->retry_ms[TEND] = 0;
    if (json_array_size(claims))
        expect(courier, TEND, BUCKET_OWNER_RENEW_MS);
}

void blob_worker_note_removal(struct blob_worker *courier, const char *id)
{
    LOCK(&courier->lock);

    courier->moving_removed |= text_equal(courier->moving, id);
}

/* Gives whether the one before was removed meanwhile. */
static bool set_moving(struct blob_worker *courier, const char *id)
{
    LOCK(&courier->lock);
    bool removed = courier->moving_removed;

    TEXT_COPY(courier->moving, id);
    courier->moving_removed = false;
    return removed;
}

static int stop(struct error *err)
{
    return error_set(err, ERROR_UNAVAILABLE, "stopping", "the daemon is stopping");
}

static int copy(const struct blob_router *depot, struct blob *from, struct blob *to,
                struct error *err)
{
    AUTO_FREE char *chunk = mem_resize(NULL, CHUNK_BYTES, 1);
    ssize_t got;

    while ((got = from->ops->read(from, chunk, CHUNK_BYTES, err)) > 0)
        if (*depot->stopping ? stop(err) < 0 : to->ops->write(to, chunk, (size_t)got, err) < 0)
            return -1;
    return (int)got;
}

static int move_to_bucket(struct blob_router_kind *shelf, struct blob *from, struct error *err)
{
    AUTO(blob_close) struct blob *to = blob_object_create(shelf, from->id, err);
    int result;

    if (!to || copy(shelf->depot, from, to, err) < 0)
        return -1;
    result = to->ops->finish(to, err);
    /* A commit that fails may still have put it in the old object's place. */
    if (result == 0 || err->kind != ERROR_UNAVAILABLE)
        blob_keep(TAKE(to));
    return result < 0 ? -1 : blob_folder_remove_file(shelf->folder, from->id, err);
}

static int move_to_folder(struct blob_router_kind *shelf, struct blob *from, struct error *err)
{
    AUTO(blob_close) struct blob *to = NULL;

    if ((shelf->check_room && shelf->check_room(shelf->context, (int64_t)from->size, err) < 0) ||
        !(to = shelf->folder->ops->create(shelf->folder, err)) ||
        copy(shelf->depot, from, to, err) < 0 || blob_folder_finish_as(to, from->id, err) < 0)
        return -1;
    blob_keep(TAKE(to));
    return blob_object_give_up(shelf->depot, from->id, err);
}

static int move_file(struct blob_router_kind *shelf, const char *id, struct error *err)
{
    AUTO(blob_close) struct blob *file = shelf->folder->ops->open(shelf->folder, id, err);

    if (!file)
        return -1;
    if (shelf->store.is_remote)
        return move_to_bucket(shelf, file, err);
    return blob_check(file, NULL, err) < 0 ? -1 : blob_object_give_up(shelf->depot, id, err);
}

/* A crash or a restore can leave a blob in both places. The file then counts, if it is whole. */
static int move(struct blob_router_kind *shelf, const char *id, struct error *err)
{
    AUTO(blob_close) struct blob *object = NULL;
    bool had_file;
    int found;

    if (move_file(shelf, id, err) >= 0)
        return 0;
    if (!text_equal(err->code, BLOB_DAMAGED))
        return -1;
    had_file = err->errnum != ENOENT;
    found = blob_object_open(shelf, id, &object, err);
    if (found <= 0)
        return had_file ? -1 : found;
    return (shelf->store.is_remote ? move_to_bucket : move_to_folder)(shelf, object, err);
}

/* Fails only if there is no point in going on with the others from the same place. */
static int visit(void *context, const char *id, struct error *err)
{
    struct trip *trip = context;
    struct blob_worker *courier = trip->courier;
    struct blob_store *store = &trip->shelf->store;
    struct error left_to_the_sweep;
    int result;

    if (take_if_due(courier, TEND))
        tend(courier);
    set_moving(courier, id);
    result = move(trip->shelf, id, err);
    if (set_moving(courier, ""))
        store->ops->remove(store, id, &left_to_the_sweep);
    expect(courier, TEND, RETRY_MS); /* the old object is unwanted now */
    if (*courier->depot->stopping)
        return stop(err);
    if (result >= 0) {
        trip->moved++;
        trip->failures = 0;
        return 0;
    }
    trip->left++;
    if (!courier->retry_ms[MOVE])
        log_warn("move the stored file %s, which stays where it is for now: %s", id, err->detail);
    if (!text_equal(err->code, S3_UNAVAILABLE))
        return 0;
    trip->held_up = true;
    return ++trip->failures < MOST_FAILURES ? 0 : -1;
}

static int empty_claim(struct trip *trip, int64_t claim, struct error *err)
{
    struct blob_router *depot = trip->courier->depot;
    int64_t after = 0;

    for (;;) {
        AUTO_JSON json_t *rows =
            db_rows(depot->db, err,
                    "SELECT serial, id, shelf FROM objects WHERE claim = ? AND state = 'stored'"
                    " AND due_at = 0 AND serial > ? ORDER BY serial LIMIT ?",
                    claim, after, BATCH);
        const json_t *row;
        size_t i;

        if (!json_array_size(rows))
            return rows ? 0 : -1;
        json_array_foreach (rows, i, row) {
            bool is_blob =
                text_equal(doc_text(row, "shelf"), depot->shelves[BLOB_ROUTER_BLOBS].name);

            after = doc_int(row, "serial");
            trip->shelf = &depot->shelves[is_blob ? BLOB_ROUTER_BLOBS : BLOB_ROUTER_WORKSPACES];
            if (visit(trip, doc_text(row, "id"), err) < 0)
                return -1;
        }
    }
}

static void move_all(struct blob_worker *courier)
{
    struct blob_router *depot = courier->depot;
    struct trip trip = {.courier = courier};
    struct error err;
    AUTO_JSON json_t *claims =
        db_rows(depot->db, &err, "SELECT serial FROM claims WHERE NOT current");
    const json_t *claim;
    size_t i;

    trip.held_up = !claims;
    for (i = 0; i < BLOB_ROUTER_KINDS && depot->buckets[BLOB_ROUTER_CURRENT]; i++) {
        struct blob_store *folder = depot->shelves[i].folder;

        trip.shelf = &depot->shelves[i];
        trip.held_up |= folder->ops->each_old(folder, visit, &trip, &err) < 0;
    }
    json_array_foreach (claims, i, claim) {
        trip.failures = 0;
        trip.held_up |= empty_claim(&trip, doc_int(claim, "serial"), &err) < 0;
    }
    if (trip.moved)
        log_info("stored files moved to %s: %" PRId64 "%s",
                 depot->buckets[BLOB_ROUTER_CURRENT]
                     ? s3_address(depot->buckets[BLOB_ROUTER_CURRENT])
                     : "the local folders",
                 trip.moved, trip.left || trip.held_up ? ", with more to come" : ", which is all");
    if (trip.held_up) {
        retry(courier, MOVE);
        return;
    }
    courier->retry_ms[MOVE] = 0;
    if (trip.left)
        expect(courier, MOVE, STUBBORN_RETRY_MS);
}

static int64_t run_round(void *argument)
{
    struct blob_worker *courier = argument;

    if (*courier->depot->stopping)
        return CLOCK_NEVER;
    if (take_if_due(courier, TEND))
        tend(courier);
    if (take_if_due(courier, MOVE))
        move_all(courier);

    LOCK(&courier->lock);

    return MIN(courier->due_at[TEND], courier->due_at[MOVE]);
}

int blob_worker_start(struct blob_router *depot, struct error *err)
{
    struct blob_worker *courier = depot->courier = NEW(struct blob_worker);

    *courier = (struct blob_worker){.depot = depot,
                                    .started_at = clock_wall_ms(),
                                    .lock = PTHREAD_MUTEX_INITIALIZER,
                                    .thread = WORKER_INIT(0)};
    return worker_start(&courier->thread, "a thread", run_round, courier, err);
}

void blob_worker_stop(struct blob_worker *courier)
{
    if (courier)
        worker_stop(&courier->thread);
    free(courier);
}
