#include "alcove/service/network/egress_log.h"

#include <inttypes.h>

#include "alcove/base/clock.h"
#include "alcove/base/log.h"
#include "alcove/base/mem.h"
#include "alcove/base/worker.h"

#define KEPT_PER_CONVERSATION 5000
#define MAX_WAITING 50000
#define BATCH_MS 200

const struct field egress_log_fields[] = {
    FIELD("host", STRING, "The name or address that was asked for."),
    FIELD("port", INT, "Null for a name that was refused at its lookup.", .flags = FIELD_NULLABLE),
    FIELD("address", STRING, "The address that was connected to.", .flags = FIELD_NULLABLE),
    FIELD("outcome", ENUM, "`denied` also where only a later request on it was.",
          .choices = FIELD_CHOICES("allowed", "denied", "failed")),
    FIELD("detail", STRING, "Why it was denied or failed.", .flags = FIELD_NULLABLE),
    FIELD("bytes_sent", INT, "To the server."),
    FIELD("bytes_received", INT, "From the server."),
    FIELD("started_at", TIME, "When it began. It is listed once it has ended."),
    FIELD("duration_ms", INT, "How long it lasted."),
    FIELD_END_AS("Connection"),
};

struct entry {
    struct gateway_record record; /* without its pointers */
    const char *outcome;
    char *host, *address, *detail;
    STAILQ_ENTRY(entry) link;
};

struct egress_log {
    struct db *db;
    struct worker worker;
    struct lock storing; /* keeps the batches in order */

    struct lock lock; /* for the rest; the gateway waits for it, so it is held only briefly */
    STAILQ_HEAD(, entry) waiting;
    size_t count;
    size_t dropped;
};

void egress_log_add(void *data, const struct gateway_record *record)
{
    struct egress_log *log = data;
    const struct error *failure = record->failure;
    struct entry *entry;
    LOCK(&log->lock);

    if (log->count == MAX_WAITING) {
        log->dropped++;
        return;
    }
    entry = NEW(struct entry);
    entry->record = *record;
    entry->outcome = !failure ? "allowed" : failure->kind == ERROR_FORBIDDEN ? "denied" : "failed";
    entry->host = mem_strdup(record->host);
    entry->address = mem_strdup(record->address);
    entry->detail = failure ? mem_strdup(failure->detail) : NULL;
    STAILQ_INSERT_TAIL(&log->waiting, entry, link);
    if (log->count++ == 0)
        worker_wake_at(&log->worker, clock_mono_ms() + BATCH_MS);
}

/* A conversation that was deleted meanwhile gets no row. */
static int insert(struct db *tx, const struct entry *entry, struct error *err)
{
    const struct gateway_record *record = &entry->record;

    if (db_exec(tx, err,
                "INSERT INTO connections SELECT serial,"
                " (SELECT ifnull(max(number), 0) + 1 FROM connections WHERE conversation = ?1),"
                " ?2, nullif(?3, 0), nullif(?4, ''), ?5, ?6, ?7, ?8, ?9, ?10"
                " FROM conversations WHERE serial = ?1",
                record->owner, entry->host, record->port, entry->address, entry->outcome,
                entry->detail, (int64_t)record->bytes_sent, (int64_t)record->bytes_received,
                record->started_ms, record->duration_ms) < 0)
        return -1;
    return db_exec(tx, err,
                   "DELETE FROM connections WHERE conversation = ?1 AND number <="
                   " (SELECT max(number) FROM connections WHERE conversation = ?1) - ?2",
                   record->owner, KEPT_PER_CONVERSATION);
}

static int insert_all(struct db *db, const struct entry *entry, struct error *err)
{
    AUTO_TX struct db *tx = db_begin(db, err);

    for (; tx && entry; entry = STAILQ_NEXT(entry, link))
        if (entry->record.owner && insert(tx, entry, err) < 0)
            return -1;
    return tx ? db_commit(tx, DB_FAST, err) : -1;
}

static int64_t store_waiting(void *data)
{
    struct egress_log *log = data;
    LOCK(&log->storing);
    struct entry *next;
    struct error err;
    size_t dropped;

    lock_take(&log->lock);
    next = STAILQ_FIRST(&log->waiting);
    STAILQ_INIT(&log->waiting);
    dropped = log->dropped;
    log->count = log->dropped = 0;
    lock_release(&log->lock);
    if (dropped)
        log_warn("%zu connections were not logged, as the database fell behind", dropped);
    if (next && insert_all(log->db, next, &err) < 0)
        log_error("store the connection log: %s", err.detail);
    while (next) {
        AUTO_FREE struct entry *entry = next;

        /* Nothing of a one-shot is kept, so this is the only trace of where it went. */
        if (!entry->record.owner)
            log_info("a one-shot's connection to %s port %u was %s: %" PRIu64
                     " bytes sent, %" PRIu64 " received",
                     entry->host, entry->record.port, entry->outcome, entry->record.bytes_sent,
                     entry->record.bytes_received);
        next = STAILQ_NEXT(entry, link);
        free(entry->host);
        free(entry->address);
        free(entry->detail);
    }
    return CLOCK_NEVER;
}

struct egress_log *egress_log_start(struct db *db, struct error *err)
{
    AUTO_FREE struct egress_log *log = NEW(struct egress_log);

    *log = (struct egress_log){.db = db,
                               .storing = LOCK_INIT(LOCK_EGRESS_LOG_BATCH),
                               .lock = LOCK_INIT(LOCK_EGRESS_LOG),
                               .worker = WORKER_INIT(CLOCK_NEVER)};
    STAILQ_INIT(&log->waiting);
    if (worker_start(&log->worker, "the connection log", store_waiting, log, err) < 0)
        return NULL;
    return TAKE(log);
}

void egress_log_stop(struct egress_log *log)
{
    if (!log)
        return;
    worker_stop(&log->worker);
    store_waiting(log);
    free(log);
}

json_t *egress_log_list(struct egress_log *log, int64_t conversation, const struct page *page,
                        struct error *err)
{
    store_waiting(log);
    return db_rows(log->db, err,
                   "SELECT host, port, address, outcome, detail, bytes_sent, bytes_received,"
                   " started_at, duration_ms, number AS cursor FROM connections"
                   " WHERE conversation = ? AND number < ? ORDER BY number DESC LIMIT ?",
                   conversation, page->before_number, page->fetch);
}
