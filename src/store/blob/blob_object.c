#include "alcove/store/blob/blob_object.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "alcove/base/buf.h"
#include "alcove/base/clock.h"
#include "alcove/base/log.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/store/blob/blob_checksums.h"
#include "store/blob/blob_worker.h"

#define SMALLEST_BUFFER ((size_t)64 << 10)
#define MOST_PIECES (1 << 20)
#define NONE UINT64_MAX

const char blob_object_by_id[] = "SELECT key, size, sums, address FROM objects"
                                 " JOIN claims ON claims.serial = claim"
                                 " WHERE id = ? AND state = 'stored'";

/* Memory for one piece. */
struct buffer {
    struct blob_router_kind *kind;
    char *bytes;
    size_t size;
};

struct object_reader {
    struct blob blob;
    struct buffer buffer;
    LIST_ENTRY(object_reader) link; /* in the router's list */
    struct s3 *bucket;
    json_t *row;
    uint64_t position, loaded; /* the piece in the buffer, or NONE */
};

struct writer {
    struct blob blob;
    struct buffer buffer;
    size_t filled;
    int64_t serial; /* of its row, once it has one */
    char key[S3_KEY_SIZE];
    struct buf sums;
    struct blob_checksums in_folder; /* for when it is restored from a backup into one */
    bool put_failed;                 /* a PUT failed */
};

/* Workdir archives are not counted: there is one for a sandbox, and slow downloads must not stop
 * them. */
static int64_t counted(const struct buffer *buffer, size_t size)
{
    return buffer->kind == &buffer->kind->router->kinds[BLOB_ROUTER_BLOBS] ? (int64_t)size : 0;
}

static int resize(struct buffer *buffer, size_t size, struct error *err)
{
    struct blob_router *router = buffer->kind->router;
    int64_t more = counted(buffer, size) - counted(buffer, buffer->size);

    if (atomic_fetch_sub(&router->spare_bytes, more) < more && more > 0) {
        router->spare_bytes += more;
        return error_set(err, ERROR_UNAVAILABLE, S3_UNAVAILABLE,
                         "too many files are on their way to or from the object store "
                         "(storage.buffer_mb); try again later");
    }
    buffer->bytes = mem_resize(buffer->bytes, size, 1);
    buffer->size = size;
    return 0;
}

static void release_buffer(struct buffer *buffer)
{
    buffer->kind->router->spare_bytes += counted(buffer, buffer->size);
    free(TAKE(buffer->bytes));
    buffer->size = 0;
}

static char *key_of_piece(const char *key, uint64_t number)
{
    return mem_printf("%s.%" PRIu64, key, number);
}

ssize_t blob_object_fetch(struct s3 *bucket, const json_t *row, uint64_t number, void *bytes,
                          struct error *err)
{
    AUTO_FREE char *key = key_of_piece(doc_text(row, "key"), number);
    const json_t *sums = doc_get(row, "sums");
    size_t length = MIN((uint64_t)doc_int(row, "size") - number * BLOB_OBJECT_PIECE_BYTES,
                        BLOB_OBJECT_PIECE_BYTES);
    int found;

    if (number >= json_string_length(sums) / S3_SUM_LENGTH)
        return error_internal(err, "the database has no sum for a piece of a stored file");
    found =
        s3_get(bucket, key, bytes, length, json_string_value(sums) + number * S3_SUM_LENGTH, err);
    if (found > 0)
        return (ssize_t)length;
    if (found < 0 && !text_equal(err->code, BLOB_DAMAGED))
        return -1;
    log_error("%s/%s is %s", s3_address(bucket), key, found ? "damaged" : "missing");
    return error_set(err, ERROR_UPSTREAM, BLOB_DAMAGED,
                     "the file is %s the object store; the daemon's log names the object",
                     found ? "damaged in" : "missing from");
}

static int seek(struct blob *blob, uint64_t position, struct error *err)
{
    struct object_reader *reader = (struct object_reader *)blob;
    uint64_t number = position / BLOB_OBJECT_PIECE_BYTES;

    reader->position = position;
    if (position >= blob->size || number == reader->loaded)
        return 0;
    reader->loaded = NONE;
    if (blob_object_fetch(reader->bucket, reader->row, number, reader->buffer.bytes, err) < 0)
        return -1;
    reader->loaded = number;
    return 0;
}

static ssize_t read_object(struct blob *blob, void *bytes, size_t size, struct error *err)
{
    struct object_reader *reader = (struct object_reader *)blob;
    size_t at = reader->position % BLOB_OBJECT_PIECE_BYTES, length;

    if (reader->position >= blob->size)
        return 0;
    if (seek(blob, reader->position, err) < 0)
        return -1;
    length = MIN(size, MIN(blob->size - reader->position, BLOB_OBJECT_PIECE_BYTES - at));
    memcpy(bytes, reader->buffer.bytes + at, length);
    reader->position += length;
    return (ssize_t)length;
}

static void close_reader(struct blob *blob, bool keep)
{
    struct object_reader *reader = (struct object_reader *)blob;
    struct blob_router *router = reader->buffer.kind->router;

    (void)keep;
    lock_take(&router->lock);
    LIST_REMOVE(reader, link);
    lock_release(&router->lock);
    release_buffer(&reader->buffer);
    json_decref(reader->row);
    free(reader);
}

/* Listed before it looks its row up, so the worker can't miss one that found the object. */
static struct object_reader *new_reader(struct blob_router_kind *kind, const char *id)
{
    static const struct blob_ops ops = {.read = read_object, .seek = seek, .close = close_reader};
    struct object_reader *reader = NEW(struct object_reader);
    struct blob_router *router = kind->router;
    LOCK(&router->lock);

    *reader = (struct object_reader){.blob.ops = &ops, .buffer.kind = kind, .loaded = NONE};
    TEXT_COPY(reader->blob.id, id);
    LIST_INSERT_HEAD(&router->readers, reader, link);
    return reader;
}

int blob_object_open(struct blob_router_kind *kind, const char *id, struct blob **blob,
                     struct error *err)
{
    struct object_reader *reader = new_reader(kind, id);
    AUTO(blob_close) struct blob *opened = &reader->blob;
    int found = db_row(kind->router->db, &reader->row, err, blob_object_by_id, id);

    if (found <= 0)
        return found;
    opened->size = (uint64_t)doc_int(reader->row, "size");
    reader->bucket =
        blob_router_find_bucket(kind->router->buckets, doc_text(reader->row, "address"), err);
    if (!reader->bucket ||
        resize(&reader->buffer, MIN(opened->size, BLOB_OBJECT_PIECE_BYTES), err) < 0 ||
        seek(opened, 0, err) < 0)
        return -1;
    *blob = TAKE(opened);
    return 1;
}

/* No key is ever written twice, so a DELETE that arrives late can't take a later copy. */
static int insert_row(struct db *tx, struct writer *writer, int64_t *serial, struct error *err)
{
    const char *kind = writer->buffer.kind->name;
    AUTO_JSON json_t *row = NULL;
    char nonce[ID_SIZE];
    int made;

    id_new(nonce);
    made = db_row(tx, &row, err,
                  "INSERT INTO objects (claim, shelf, id, key, pieces)"
                  " SELECT serial, ?1, ?2, format('%s/%s/%s-%.8s', folder, ?1, ?2, ?3), 0"
                  " FROM claims WHERE current RETURNING serial, key",
                  kind, writer->blob.id, nonce);
    if (made <= 0)
        return made < 0 ? -1 : error_internal(err, "no folder in the bucket is claimed");
    *serial = doc_int(row, "serial");
    TEXT_COPY(writer->key, doc_text(row, "key"));
    return 0;
}

/* Durably, so that not even a power cut leaves a piece that nothing knows of. */
static int record_piece(struct writer *writer, uint64_t number, struct error *err)
{
    AUTO_TX struct db *tx = db_begin(writer->buffer.kind->router->db, err);
    int64_t serial = writer->serial;

    if (!tx || (!serial && insert_row(tx, writer, &serial, err) < 0) ||
        db_exec(tx, err, "UPDATE objects SET pieces = ? WHERE serial = ?", (int64_t)number + 1,
                serial) < 0 ||
        db_commit(tx, DB_DURABLE, err) < 0)
        return -1;
    writer->serial = serial;
    return 0;
}

static int send_piece(struct writer *writer, struct error *err)
{
    struct s3 *bucket = writer->buffer.kind->router->buckets[BLOB_ROUTER_CURRENT];
    uint64_t number = writer->sums.length / S3_SUM_LENGTH;
    AUTO_FREE char *key = NULL;
    char sum[S3_SUM_SIZE];

    if (number == MOST_PIECES)
        return error_set(err, ERROR_TOO_LARGE, "too_large", "a stored file may have at most 8 TB");
    if (s3_check_up(bucket, err) < 0 || record_piece(writer, number, err) < 0)
        return -1;
    key = key_of_piece(writer->key, number);
    if (s3_put(bucket, key, writer->filled ? writer->buffer.bytes : "", writer->filled, sum, err) <
        0) {
        writer->put_failed = true;
        return -1;
    }
    buf_puts(&writer->sums, sum);
    writer->filled = 0;
    return 0;
}

static int write_object(struct blob *blob, const void *bytes, size_t length, struct error *err)
{
    struct writer *writer = (struct writer *)blob;
    struct buffer *buffer = &writer->buffer;

    for (size_t done = 0, taken; done < length; done += taken) {
        if (writer->filled == BLOB_OBJECT_PIECE_BYTES && send_piece(writer, err) < 0)
            return -1;
        if (writer->filled == buffer->size &&
            resize(buffer, buffer->size ? 2 * buffer->size : SMALLEST_BUFFER, err) < 0)
            return -1;
        taken = MIN(length - done, buffer->size - writer->filled);
        memcpy(buffer->bytes + writer->filled, (const char *)bytes + done, taken);
        writer->filled += taken;
        blob->size += taken;
    }
    blob_checksums_add(&writer->in_folder, bytes, length);
    return 0;
}

static int mark_unwanted(struct db *db, const char *id, struct error *err)
{
    return db_exec(db, err,
                   "UPDATE objects SET state = 'unwanted' WHERE id = ? AND state = 'stored'", id);
}

static int finish_object(struct blob *blob, struct error *err)
{
    struct writer *writer = (struct writer *)blob;
    AUTO_TX struct db *tx = NULL;

    if (send_piece(writer, err) < 0)
        return -1;
    release_buffer(&writer->buffer);
    tx = db_begin(writer->buffer.kind->router->db, err);
    if (!tx || mark_unwanted(tx, blob->id, err) < 0 ||
        blob_checksums_save(&writer->in_folder, tx, blob->id, err) < 0 ||
        db_exec(tx, err, "UPDATE objects SET state = 'stored', size = ?, sums = ? WHERE serial = ?",
                (int64_t)blob->size, buf_text(&writer->sums), writer->serial) < 0)
        return -1;
    return db_commit(tx, DB_DURABLE, err);
}

/* With `keep` there may be a transaction, so the database is not touched. */
static void close_writer(struct blob *blob, bool keep)
{
    struct writer *writer = (struct writer *)blob;
    struct blob_router *router = writer->buffer.kind->router;
    struct error ignored;

    if (!keep && writer->serial) {
        db_exec(router->db, &ignored,
                "UPDATE objects SET state = 'unwanted', due_at = ? WHERE serial = ?",
                writer->put_failed ? clock_wall_ms() + router->late_put_ms : 0, writer->serial);
        blob_worker_schedule_removals(router->worker);
    }
    release_buffer(&writer->buffer);
    buf_release(&writer->sums);
    blob_checksums_release(&writer->in_folder);
    free(writer);
}

struct blob *blob_object_create(struct blob_router_kind *kind, const char *id, struct error *err)
{
    static const struct blob_ops ops = {
        .write = write_object, .finish = finish_object, .close = close_writer};
    struct writer *writer;

    if (s3_check_up(kind->router->buckets[BLOB_ROUTER_CURRENT], err) < 0)
        return NULL;
    writer = NEW(struct writer);
    *writer = (struct writer){.blob.ops = &ops,
                              .buffer.kind = kind,
                              .sums = BUF_INIT((size_t)MOST_PIECES * S3_SUM_LENGTH),
                              .in_folder = BLOB_CHECKSUMS_INIT};
    TEXT_COPY(writer->blob.id, id);
    return &writer->blob;
}

int blob_object_discard(struct blob_router *router, const char *id, struct error *err)
{
    int changed = mark_unwanted(router->db, id, err);

    if (changed > 0)
        blob_worker_schedule_removals(router->worker);
    return changed;
}

int blob_object_recover(struct blob_router *router, struct error *err)
{
    return db_exec(router->db, err,
                   "UPDATE objects SET state = 'unwanted', due_at = ?"
                   " WHERE claim IN (SELECT serial FROM claims) AND state = 'writing'",
                   clock_wall_ms() + router->late_put_ms);
}

static bool is_being_read(struct blob_router *router, const char *id)
{
    LOCK(&router->lock);

    for (struct object_reader *at = LIST_FIRST(&router->readers); at; at = LIST_NEXT(at, link))
        if (text_equal(at->blob.id, id))
            return true;
    return false;
}

int blob_object_remove(struct blob_router *router, struct s3 *bucket, const json_t *row,
                       struct error *err)
{
    if (is_being_read(router, doc_text(row, "id")))
        return 0;
    for (int64_t number = 0; number < doc_int(row, "pieces"); number++) {
        AUTO_FREE char *key = key_of_piece(doc_text(row, "key"), (uint64_t)number);

        if (*router->stopping)
            return 0;
        if (s3_delete(bucket, key, err) < 0)
            return -1;
    }
    return db_exec(router->db, err, "DELETE FROM objects WHERE serial = ?", doc_int(row, "serial"));
}
