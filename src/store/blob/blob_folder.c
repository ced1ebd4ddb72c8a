#include "alcove/store/blob/blob_folder.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "alcove/base/fs.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/store/blob/blob_checksums.h"

/* Checked on opening, so that damage to a small file shows before any of it is sent. */
#define FIRST_PIECES 4
#define NONE UINT64_MAX
#define PAGE 1000

#define WRITE_OUT_BYTES (32U << 20)

struct folder {
    struct blob_store store;
    struct db *db;
    int dir;
    char id_prefix[ID_SIZE];
};

struct writer {
    struct blob blob;
    struct folder *folder;
    int fd;
    struct blob_checksums sums;
    bool has_row;
};

struct reader {
    struct blob blob;
    int fd;
    json_t *row;
    uint64_t position, loaded; /* the piece in the buffer, or NONE */
    char *piece;
};

int blob_folder_remove_file(struct blob_store *store, const char *id, struct error *err)
{
    if (unlinkat(((struct folder *)store)->dir, id, 0) < 0 && errno != ENOENT)
        return error_errno(err, "remove the stored file %s", id);
    return 0;
}

/* The file first, since a full volume may have no room for the row's deletion. */
static int remove_blob(struct blob_store *store, const char *id, struct error *err)
{
    if (blob_folder_remove_file(store, id, err) < 0)
        return -1;
    return db_exec(((struct folder *)store)->db, err, "DELETE FROM checksums WHERE id = ?", id);
}

static int write_blob(struct blob *blob, const void *bytes, size_t length, struct error *err)
{
    struct writer *writer = (struct writer *)blob;

    if (fs_write_all(writer->fd, bytes, length, err) < 0)
        return error_wrap(err, "store a file");
    blob_checksums_add(&writer->sums, bytes, length);
    blob->size += length;
    /* So that finishing a large one, which nothing can interrupt, has little to wait for. */
    if (blob->size % WRITE_OUT_BYTES < length &&
        sync_file_range(writer->fd, 0, 0, SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE) < 0)
        return error_errno(err, "store a file");
    return 0;
}

static int finish_blob(struct blob *blob, struct error *err)
{
    struct writer *writer = (struct writer *)blob;

    if (fdatasync(writer->fd) < 0 || fsync(writer->folder->dir) < 0)
        return error_errno(err, "store a file");
    if (blob_checksums_save(&writer->sums, writer->folder->db, blob->id, err) < 0)
        return -1;
    writer->has_row = true;
    return 0;
}

/* The row may be that of a copy in a bucket too, so closing the blob leaves it. */
int blob_folder_finish_as(struct blob *blob, const char *id, struct error *err)
{
    struct writer *writer = (struct writer *)blob;
    int dir = writer->folder->dir;

    if (fdatasync(writer->fd) < 0)
        return error_errno(err, "store a file");
    if (blob_checksums_save(&writer->sums, writer->folder->db, id, err) < 0)
        return -1;
    if (renameat(dir, blob->id, dir, id) < 0)
        return error_errno(err, "store a file");
    TEXT_COPY(blob->id, id);
    return fsync(dir) < 0 ? error_errno(err, "store a file") : 0;
}

static void close_writer(struct blob *blob, bool keep)
{
    struct writer *writer = (struct writer *)blob;
    struct blob_store *store = &writer->folder->store;
    struct error ignored;

    close(writer->fd);
    if (!keep)
        (writer->has_row ? remove_blob : blob_folder_remove_file)(store, blob->id, &ignored);
    blob_checksums_release(&writer->sums);
    free(writer);
}

static struct blob *create_blob(struct blob_store *store, struct error *err)
{
    static const struct blob_ops ops = {
        .write = write_blob, .finish = finish_blob, .close = close_writer};
    AUTO_FREE struct writer *writer = NEW(struct writer);
    struct folder *folder = (struct folder *)store;

    *writer = (struct writer){.blob.ops = &ops, .folder = folder, .sums = BLOB_CHECKSUMS_INIT};
    id_new_in(folder->id_prefix, writer->blob.id);
    writer->fd =
        openat(folder->dir, writer->blob.id, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (writer->fd < 0)
        return error_null(error_errno(err, "store a file"));
    return &TAKE(writer)->blob;
}

static int seek_blob(struct blob *blob, uint64_t position, struct error *err)
{
    struct reader *reader = (struct reader *)blob;
    uint64_t number = position / BLOB_CHECKSUMS_PIECE_BYTES;

    reader->position = position;
    if (position >= blob->size || number == reader->loaded)
        return 0;
    reader->loaded = NONE;
    if (blob_checksums_read_piece(reader->row, reader->fd, blob->size, number, reader->piece, err) <
        0)
        return -1;
    reader->loaded = number;
    return 0;
}

static ssize_t read_blob(struct blob *blob, void *bytes, size_t size, struct error *err)
{
    struct reader *reader = (struct reader *)blob;
    size_t at = reader->position % BLOB_CHECKSUMS_PIECE_BYTES, length;

    if (reader->position >= blob->size)
        return 0;
    if (seek_blob(blob, reader->position, err) < 0)
        return -1;
    length = MIN(size, MIN(blob->size - reader->position, BLOB_CHECKSUMS_PIECE_BYTES - at));
    memcpy(bytes, reader->piece + at, length);
    reader->position += length;
    return (ssize_t)length;
}

static void close_reader(struct blob *blob, bool keep)
{
    struct reader *reader = (struct reader *)blob;

    (void)keep;
    scope_close(&reader->fd);
    json_decref(reader->row);
    free(reader->piece);
    free(reader);
}

static int missing(const char *id, struct error *err)
{
    error_fill(err, ERROR_UPSTREAM, BLOB_DAMAGED, "the stored file %s is missing", id);
    err->errnum = ENOENT;
    return -1;
}

/* A file with no row was never finished, or is being removed. */
static int start_reading(const struct folder *folder, struct reader *reader, struct error *err)
{
    const char *id = reader->blob.id;
    int64_t size;
    int found;

    reader->fd = openat(folder->dir, id, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (reader->fd < 0)
        return errno == ENOENT ? missing(id, err) : error_errno(err, "open the stored file %s", id);
    found = db_row(folder->db, &reader->row, err, "SELECT * FROM checksums WHERE id = ?", id);
    if (found <= 0)
        return found < 0 ? -1 : missing(id, err);
    size = blob_checksums_check_size(reader->row, reader->fd, err);
    if (size < 0)
        return -1;
    reader->blob.size = (uint64_t)size;
    reader->piece = mem_resize(NULL, MIN(reader->blob.size, BLOB_CHECKSUMS_PIECE_BYTES) + 1, 1);
    for (uint64_t number = FIRST_PIECES; number-- > 0;)
        if (seek_blob(&reader->blob, number * BLOB_CHECKSUMS_PIECE_BYTES, err) < 0)
            return -1;
    return 0;
}

static struct blob *open_blob(struct blob_store *store, const char *id, struct error *err)
{
    static const struct blob_ops ops = {
        .read = read_blob, .seek = seek_blob, .close = close_reader};
    struct reader *reader = NEW(struct reader);
    AUTO(blob_close) struct blob *blob = &reader->blob;

    *reader = (struct reader){.blob.ops = &ops, .fd = -1, .loaded = NONE};
    TEXT_COPY(blob->id, id);
    return start_reading((struct folder *)store, reader, err) < 0 ? NULL : TAKE(blob);
}

/* One that is elsewhere, or whose size is wrong, is passed over. */
static int add_checksums(struct folder *folder, const char *id, const atomic_bool *stopping,
                         struct error *err)
{
    AUTO(blob_close) struct blob *blob = open_blob(&folder->store, id, err);
    AUTO_BLOB_CHECKSUMS struct blob_checksums sums = BLOB_CHECKSUMS_INIT;
    const struct reader *reader = (struct reader *)blob;

    if (!blob)
        return text_equal(err->code, BLOB_DAMAGED) ? 0 : -1;
    while (sums.size < blob->size) {
        if (*stopping)
            return 0;
        if (seek_blob(blob, sums.size, err) < 0)
            return -1;
        blob_checksums_add(&sums, reader->piece,
                           MIN(blob->size - sums.size, BLOB_CHECKSUMS_PIECE_BYTES));
    }
    return db_exec(folder->db, err,
                   "UPDATE checksums SET size = ?, sums = ? WHERE id = ? AND sums IS NULL",
                   (int64_t)blob->size, blob_checksums_finish(&sums), id);
}

int blob_folder_add_checksums(struct blob_store *store, const atomic_bool *stopping,
                              struct error *err)
{
    struct folder *folder = (struct folder *)store;
    char after[ID_SIZE] = "";
    struct error failure;
    int result = 0;

    while (!*stopping) {
        AUTO_JSON json_t *rows =
            db_rows(folder->db, err,
                    "SELECT id FROM checksums WHERE sums IS NULL AND id > ? ORDER BY id LIMIT ?",
                    after, PAGE);

        if (!json_array_size(rows))
            return rows ? result : -1;
        /* One that can't be read holds up no other. */
        for (size_t i = 0; i < json_array_size(rows) && !*stopping; i++) {
            TEXT_COPY(after, doc_text(json_array_get(rows, i), "id"));
            if (add_checksums(folder, after, stopping, &failure) < 0) {
                *err = failure;
                result = -1;
            }
        }
    }
    return result;
}

static int each_old(struct blob_store *store, int (*visit)(void *, const char *, struct error *),
                    void *context, struct error *err)
{
    const struct folder *folder = (struct folder *)store;
    AUTO(closedir) DIR *listing = fs_list(folder->dir, ".", err);

    if (!listing)
        return -1;
    for (struct dirent *entry; (entry = fs_next(listing));)
        if (id_valid(entry->d_name) && !id_is_in(folder->id_prefix, entry->d_name) &&
            visit(context, entry->d_name, err) < 0)
            return -1;
    return 0;
}

static void release(struct blob_store *store)
{
    close(((struct folder *)store)->dir);
    free(store);
}

struct blob_store *blob_folder_open(int dir, struct db *db)
{
    static const struct blob_ops ops = {.create = create_blob,
                                        .create_nearby = create_blob,
                                        .open = open_blob,
                                        .remove = remove_blob,
                                        .each_old = each_old,
                                        .release = release};
    struct folder *folder = NEW(struct folder);

    *folder = (struct folder){.store.ops = &ops, .db = db, .dir = dir};
    id_new(folder->id_prefix);
    return &folder->store;
}
