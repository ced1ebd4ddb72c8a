#include "alcove/store/db/db.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "alcove/base/clock.h"
#include "alcove/base/fs.h"
#include "alcove/base/mem.h"
#include "alcove/base/worker.h"
#include "alcove/store/db/sql.h"
#include "store/db/migrations.h"

#define MAX_READERS 16
/* In pages of 4 KB. */
#define CHECKPOINT_EVERY 2048 /* the log is copied into the database */
#define LOG_LIMIT 8192        /* it must start over */
#define LOG_FULL 16384        /* writers have outrun the disk, and wait for it */
#define RESTART_WAIT_MS 100
/* This long after the last write, the memory that a busy time took is given back. */
#define IDLE_AFTER_MS 5000
#define READERS_WHEN_IDLE 2

struct pool {
    struct lock writing;
    struct sql *writer;
    int log_fd;
    int log_pages; /* after the last commit; guarded by `writing` */

    struct lock lock; /* guards the rest */
    pthread_cond_t reader_returned, checkpoints_done;
    struct sql *idle_readers;
    int readers;
    struct sql *checkpointer;
    struct worker worker;
    _Atomic int64_t idle_at; /* monotonic, or CLOCK_NEVER */
    bool checkpoint_wanted, log_full;
};

struct db {
    struct pool *pool;
    enum {
        WHOLE,
        IN_TRANSACTION,
        ENDED
    } state;
};

/* SQLite calls this after each commit, in place of its own checkpoints. */
static int note_commit(void *context, sqlite3 *handle, const char *name, int pages)
{
    struct pool *pool = context;
    LOCK(&pool->lock);

    (void)handle, (void)name;
    if (pages / CHECKPOINT_EVERY > pool->log_pages / CHECKPOINT_EVERY) {
        pool->checkpoint_wanted = true;
        pool->log_full = pages >= LOG_FULL;
    }
    pool->idle_at = clock_mono_ms() + IDLE_AFTER_MS;
    worker_wake_at(&pool->worker, pool->checkpoint_wanted ? 0 : pool->idle_at);
    pool->log_pages = pages;
    return SQLITE_OK;
}

/*
 * The log starts over only if a write begins when all of it has been copied, which under constant
 * writing never happens. So past its limit writers wait while the last few pages are copied. A
 * checkpoint that fails loses nothing, and the next one does its work.
 */
static void checkpoint(struct pool *pool)
{
    sqlite3 *handle = pool->checkpointer->handle;
    int pages = 0;

    sqlite3_wal_checkpoint_v2(handle, NULL, SQLITE_CHECKPOINT_PASSIVE, &pages, NULL);
    if (pages >= LOG_LIMIT) {
        LOCK(&pool->writing);
        sqlite3_wal_checkpoint_v2(handle, NULL, SQLITE_CHECKPOINT_RESTART, NULL, NULL);
    }
}

static struct sql *take_surplus_reader(struct pool *pool)
{
    LOCK(&pool->lock);
    struct sql *reader = pool->readers > READERS_WHEN_IDLE ? pool->idle_readers : NULL;

    if (reader) {
        pool->idle_readers = reader->next_idle;
        pool->readers--;
        pthread_cond_signal(&pool->reader_returned);
    }
    return reader;
}

static void release_memory(struct pool *pool)
{
    for (struct sql *reader; (reader = take_surplus_reader(pool));)
        sql_close(reader);
    lock_take(&pool->lock);
    for (struct sql *reader = pool->idle_readers; reader; reader = reader->next_idle)
        sqlite3_db_release_memory(reader->handle);
    lock_release(&pool->lock);
    lock_take(&pool->writing);
    sqlite3_db_release_memory(pool->writer->handle);
    lock_release(&pool->writing);
    mem_give_back();
}

/* When none is wanted, the writers that wait for room go on. */
static bool take_checkpoint_request(struct pool *pool)
{
    LOCK(&pool->lock);
    bool wanted = pool->checkpoint_wanted;

    pool->checkpoint_wanted = false;
    if (!wanted) {
        pool->log_full = false;
        pthread_cond_broadcast(&pool->checkpoints_done);
    }
    return wanted;
}

static int64_t maintain(void *argument)
{
    struct pool *pool = argument;
    int64_t due_at = pool->idle_at;

    if (take_checkpoint_request(pool)) {
        checkpoint(pool);
        return 0;
    }
    if (due_at > clock_mono_ms())
        return due_at;
    if (atomic_compare_exchange_strong(&pool->idle_at, &due_at, CLOCK_NEVER))
        release_memory(pool);
    return pool->idle_at;
}

static int start_checkpoints(struct pool *pool, struct error *err)
{
    pool->checkpointer = sql_open(true, err);
    /* A connection finds the log at its first read. */
    if (!pool->checkpointer || sql_script(pool->checkpointer, "PRAGMA user_version", err) < 0)
        return -1;
    sqlite3_busy_timeout(pool->checkpointer->handle, RESTART_WAIT_MS);
    sqlite3_wal_hook(pool->writer->handle, note_commit, pool);
    return worker_start(&pool->worker, "a thread", maintain, pool, err);
}

static int open_writer(struct pool *pool, struct error *err)
{
    AUTO_FD int dir = fs_open_dir(AT_FDCWD, ".", err);

    if (dir < 0)
        return -1;
    pool->writer = sql_open(true, err);
    if (!pool->writer ||
        sql_script(pool->writer, "PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = 67108864",
                   err) < 0 ||
        migrations_apply(pool->writer, err) < 0)
        return -1;
    /* The file stays the same for as long as the writer is open, and SQLite holds no lock on it. */
    pool->log_fd = open(DB_FILE "-wal", O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (pool->log_fd < 0 || fsync(dir) < 0)
        return error_errno(err, "open the database's log");
    return 0;
}

struct db *db_open(struct error *err)
{
    AUTO(db_close) struct db *db = NEW(struct db);

    db->pool = NEW(struct pool);
    *db->pool = (struct pool){
        .writing = {PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP, LOCK_DB_WRITER},
        .lock = LOCK_INIT(LOCK_DB_READERS),
        .reader_returned = PTHREAD_COND_INITIALIZER,
        .worker = WORKER_INIT(CLOCK_NEVER),
        .checkpoints_done = PTHREAD_COND_INITIALIZER,
        .log_fd = -1,
        .idle_at = CLOCK_NEVER,
    };
    if (open_writer(db->pool, err) < 0 || start_checkpoints(db->pool, err) < 0)
        return NULL;
    return TAKE(db);
}

void db_close(struct db *db)
{
    struct pool *pool = db ? db->pool : NULL;

    if (!pool)
        return;
    worker_stop(&pool->worker);
    for (struct sql *reader = pool->idle_readers, *next; reader; reader = next) {
        next = reader->next_idle;
        sql_close(reader);
    }
    sql_close(pool->checkpointer);
    sql_close(pool->writer);
    scope_close(&pool->log_fd);
    free(pool);
    free(db);
}

static struct sql *take_reader(struct pool *pool, struct error *err)
{
    struct sql *reader;
    LOCK(&pool->lock);

    while (!pool->idle_readers && pool->readers == MAX_READERS)
        lock_wait(&pool->reader_returned, &pool->lock, CLOCK_NEVER);
    reader = pool->idle_readers;
    if (reader) {
        pool->idle_readers = reader->next_idle;
        return reader;
    }
    reader = sql_open(false, err);
    pool->readers += reader != NULL;
    return reader;
}

static void return_reader(struct pool *pool, struct sql *reader)
{
    LOCK(&pool->lock);

    reader->next_idle = pool->idle_readers;
    pool->idle_readers = reader;
    pthread_cond_signal(&pool->reader_returned);
}

static int take_writer(struct pool *pool, struct error *err)
{
    lock_take(&pool->lock);
    while (pool->log_full)
        lock_wait(&pool->checkpoints_done, &pool->lock, CLOCK_NEVER);
    lock_release(&pool->lock);
    if (!lock_take(&pool->writing))
        return error_internal(err, "database: a write beside this thread's own transaction");
    return 0;
}

static int run(struct db *db, struct db_query query, struct sql_result *result, struct error *err)
{
    struct pool *pool = db->pool;
    struct sql *reader;
    int status;

    if (db->state != WHOLE) {
        /* After some failures SQLite has rolled back, and a further statement would stand alone. */
        if (db->state == ENDED || sqlite3_get_autocommit(pool->writer->handle))
            return error_internal(err, "database: the transaction is over");
        return sql_run(pool->writer, query, result, err);
    }
    if (strncmp(query.sql, "SELECT", 6) != 0) {
        if (take_writer(pool, err) < 0)
            return -1;
        status = sql_run(pool->writer, query, result, err);
        lock_release(&pool->writing);
        return status;
    }
    reader = take_reader(pool, err);
    if (!reader)
        return -1;
    status = sql_run(reader, query, result, err);
    return_reader(pool, reader);
    return status;
}

struct db *db_begin(struct db *db, struct error *err)
{
    AUTO_TX struct db *tx = NULL;

    if (take_writer(db->pool, err) < 0)
        return NULL;
    tx = NEW(struct db);
    *tx = (struct db){.pool = db->pool, .state = IN_TRANSACTION};
    if (sql_run(db->pool->writer, DB_QUERY("BEGIN IMMEDIATE"), &(struct sql_result){0}, err) < 0)
        return NULL;
    return TAKE(tx);
}

static void release_writer(struct db *tx)
{
    struct sql *writer = tx->pool->writer;

    if (tx->state != IN_TRANSACTION)
        return;
    if (!sqlite3_get_autocommit(writer->handle))
        sql_script(writer, "ROLLBACK", &(struct error){0});
    tx->state = ENDED;
    lock_release(&tx->pool->writing);
}

int db_commit(struct db *tx, enum db_durability durability, struct error *err)
{
    int status = db_exec(tx, err, "COMMIT");

    release_writer(tx);
    if (status < 0)
        return -1;
    if (durability == DB_DURABLE && fdatasync(tx->pool->log_fd) < 0)
        return error_errno(err, "save the database");
    return 0;
}

void db_end(struct db *tx)
{
    if (tx)
        release_writer(tx);
    free(tx);
}

int db_rewrite(struct db *tx, const char *update, db_rewrite_fn *rewrite, void *data,
               struct error *err)
{
    if (tx->state != IN_TRANSACTION || sqlite3_get_autocommit(tx->pool->writer->handle))
        return error_internal(err, "database: the transaction is over");
    return sql_rewrite(tx->pool->writer, update, rewrite, data, err);
}

int db_flush(struct db *db, struct error *err)
{
    struct pool *pool = db->pool;
    bool emptied;

    if (take_writer(pool, err) < 0)
        return -1;
    /* Every write waits meanwhile, and a backup may read for minutes. */
    sqlite3_busy_timeout(pool->writer->handle, RESTART_WAIT_MS);
    emptied = sqlite3_wal_checkpoint_v2(pool->writer->handle, NULL, SQLITE_CHECKPOINT_TRUNCATE,
                                        NULL, NULL) == SQLITE_OK;
    sqlite3_busy_timeout(pool->writer->handle, SQL_BUSY_TIMEOUT_MS);
    lock_release(&pool->writing);
    return fdatasync(pool->log_fd) < 0 ? error_errno(err, "save the database") : emptied;
}

/* Not by the device's number, which a reboot can change. */
int db_identify(char instance[DB_INSTANCE_SIZE], struct error *err)
{
    struct statx info;

    if (statx(AT_FDCWD, DB_FILE, 0, STATX_INO | STATX_BTIME, &info) < 0)
        return error_errno(err, "examine " DB_FILE);
    if (!(info.stx_mask & STATX_BTIME))
        info.stx_btime = (struct statx_timestamp){0};
    snprintf(instance, DB_INSTANCE_SIZE, "%llu %lld.%u", info.stx_ino, info.stx_btime.tv_sec,
             info.stx_btime.tv_nsec);
    return 0;
}

int db_query_exec(struct db *db, struct db_query query, struct error *err)
{
    struct sql_result result = {0};

    return run(db, query, &result, err) < 0 ? -1 : result.changes;
}

int db_query_int(struct db *db, struct db_query query, int64_t *value, struct error *err)
{
    struct sql_result result = {0};

    result.first_value = value;
    return run(db, query, &result, err) < 0 ? -1 : result.found;
}

json_t *db_query_rows(struct db *db, struct db_query query, struct error *err)
{
    AUTO_JSON json_t *rows = json_array();

    return run(db, query, &(struct sql_result){.rows = rows}, err) < 0 ? NULL : TAKE(rows);
}

int db_query_row(struct db *db, struct db_query query, json_t **row, struct error *err)
{
    AUTO_JSON json_t *rows = db_query_rows(db, query, err);

    if (!json_array_size(rows))
        return rows ? 0 : -1;
    *row = json_incref(json_array_get(rows, 0));
    return 1;
}

struct db_value db_text(const char *text)
{
    return text ? DB_BYTES(text, strlen(text)) : (struct db_value){0};
}

struct db_value db_nonempty(const char *text)
{
    return db_text(text && *text ? text : NULL);
}

struct db_value db_json(const json_t *json)
{
    return (struct db_value){.type = json ? DB_JSON : DB_NULL, .json = json};
}

struct db_value db_integer(int64_t integer)
{
    return (struct db_value){.type = DB_INTEGER, .integer = integer};
}

struct db_value db_real(double real)
{
    return (struct db_value){.type = DB_REAL, .real = real};
}

struct db_value db_same(struct db_value value)
{
    return value;
}
