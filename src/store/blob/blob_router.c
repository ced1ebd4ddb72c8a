#include "alcove/store/blob/blob_router.h"

#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/store/blob/blob_folder.h"
#include "alcove/store/blob/blob_object.h"
#include "store/blob/blob_worker.h"
#include "store/blob/bucket_owner.h"

#define PAGE 1000

struct s3 *blob_router_find_bucket(struct s3 *const buckets[BLOB_ROUTER_BUCKETS],
                                   const char *address, struct error *err)
{
    for (size_t i = 0; i < BLOB_ROUTER_BUCKETS; i++)
        if (buckets[i] && text_equal(s3_address(buckets[i]), address))
            return buckets[i];
    error_fill(err, ERROR_UNAVAILABLE, S3_UNAVAILABLE,
               "the file is in a bucket that the daemon's configuration no longer names");
    return NULL;
}

static struct blob *create_blob(struct blob_store *store, struct error *err)
{
    struct blob_router_kind *shelf = (struct blob_router_kind *)store;
    char id[ID_SIZE];

    if (!store->is_remote)
        return shelf->folder->ops->create(shelf->folder, err);
    id_new_in(shelf->depot->era, id);
    return blob_object_create(shelf, id, err);
}

/* A file in the folder. Once it is whole it gets an id of another era, and the courier sees it. */
struct parcel {
    struct blob blob;
    struct blob_router_kind *shelf;
    struct blob *file;
};

static int write_parcel(struct blob *blob, const void *bytes, size_t length, struct error *err)
{
    struct blob *file = ((struct parcel *)blob)->file;

    blob->size += length;
    return file->ops->write(file, bytes, length, err);
}

static int finish_parcel(struct blob *blob, struct error *err)
{
    return blob_folder_finish_as(((struct parcel *)blob)->file, blob->id, err);
}

static void close_parcel(struct blob *blob, bool keep)
{
    AUTO_FREE struct parcel *parcel = (struct parcel *)blob;
    struct blob_store *store = &parcel->shelf->store;
    struct error left_to_the_sweep;

    parcel->file->ops->close(parcel->file, keep);
    if (keep)
        blob_worker_expect_moves(parcel->shelf->depot->courier);
    else
        store->ops->remove(store, blob->id, &left_to_the_sweep);
}

static struct blob *create_parcel(struct blob_store *store, struct error *err)
{
    static const struct blob_ops ops = {
        .write = write_parcel, .finish = finish_parcel, .close = close_parcel};
    struct blob_router_kind *shelf = (struct blob_router_kind *)store;
    struct blob *file = shelf->folder->ops->create(shelf->folder, err);
    struct parcel *parcel;

    if (!file || !store->is_remote)
        return file;
    parcel = NEW(struct parcel);
    *parcel = (struct parcel){.blob.ops = &ops, .shelf = shelf, .file = file};
    id_new_in(shelf->depot->era, parcel->blob.id);
    return &parcel->blob;
}

/* One that is being moved, either way, is in its new place before it leaves the old. */
static struct blob *open_blob(struct blob_store *store, const char *id, struct error *err)
{
    struct blob_router_kind *shelf = (struct blob_router_kind *)store;
    struct blob *blob = shelf->folder->ops->open(shelf->folder, id, err);

    if (blob || err->errnum != ENOENT || blob_object_open(shelf, id, &blob, err) != 0)
        return blob;
    return shelf->folder->ops->open(shelf->folder, id, err);
}

static int remove_blob(struct blob_store *store, const char *id, struct error *err)
{
    struct blob_router_kind *shelf = (struct blob_router_kind *)store;
    int result;

    /* Before and after, so that no move can slip between the two steps unwarned. */
    blob_worker_note_removal(shelf->depot->courier, id);
    result = shelf->folder->ops->remove(shelf->folder, id, err) < 0
                 ? -1
                 : blob_object_give_up(shelf->depot, id, err);
    blob_worker_note_removal(shelf->depot->courier, id);
    return result;
}

struct visitor {
    const struct blob_router *depot;
    int (*visit)(void *, const char *id, struct error *);
    void *context;
};

static int visit_if_old(void *context, const char *id, struct error *err)
{
    const struct visitor *visitor = context;

    return id_is_in(visitor->depot->era, id) ? 0 : visitor->visit(visitor->context, id, err);
}

static int each_old(struct blob_store *store, int (*visit)(void *, const char *, struct error *),
                    void *context, struct error *err)
{
    struct blob_router_kind *shelf = (struct blob_router_kind *)store;
    struct visitor visitor = {shelf->depot, visit, context};
    int64_t after = 0;

    if (shelf->folder->ops->each_old(shelf->folder, visit_if_old, &visitor, err) < 0)
        return -1;
    for (;;) {
        AUTO_JSON json_t *rows =
            db_rows(shelf->depot->db, err,
                    "SELECT serial, id FROM objects NOT INDEXED"
                    " WHERE serial > ? AND shelf = ? AND state = 'stored' ORDER BY serial LIMIT ?",
                    after, shelf->name, PAGE);
        const json_t *row;
        size_t i;

        if (!json_array_size(rows))
            return rows ? 0 : -1;
        json_array_foreach (rows, i, row) {
            after = doc_int(row, "serial");
            if (visit_if_old(&visitor, doc_text(row, "id"), err) < 0)
                return -1;
        }
    }
}

static void release(struct blob_store *store)
{
    struct blob_router *depot = ((struct blob_router_kind *)store)->depot;

    if (--depot->shelves_in_use)
        return;
    blob_worker_stop(depot->courier);
    for (size_t i = 0; i < BLOB_ROUTER_KINDS; i++)
        depot->shelves[i].folder->ops->release(depot->shelves[i].folder);
    for (size_t i = 0; i < BLOB_ROUTER_BUCKETS; i++)
        s3_free(depot->buckets[i]);
    free(depot);
}

int blob_router_start(struct blob_router *depot, struct error *err)
{
    static const struct blob_ops ops = {.create = create_blob,
                                        .create_nearby = create_parcel,
                                        .open = open_blob,
                                        .remove = remove_blob,
                                        .each_old = each_old,
                                        .release = release};
    static const char *const names[] = {
        [BLOB_ROUTER_BLOBS] = "blobs", [BLOB_ROUTER_WORKSPACES] = "workspaces"};

    id_new(depot->era);
    pthread_mutex_init(&depot->lock, NULL);
    depot->shelves_in_use = BLOB_ROUTER_KINDS;
    for (size_t i = 0; i < BLOB_ROUTER_KINDS; i++) {
        depot->shelves[i].store.ops = &ops;
        depot->shelves[i].store.is_remote = depot->buckets[BLOB_ROUTER_CURRENT] != NULL;
        depot->shelves[i].depot = depot;
        depot->shelves[i].name = names[i];
    }
    if (blob_object_recover(depot, err) < 0 || bucket_owner_settle(depot, err) < 0)
        return -1;
    for (size_t i = 0; i < BLOB_ROUTER_BUCKETS; i++)
        if (depot->buckets[i] && s3_watch(depot->buckets[i], depot->stopping, err) < 0)
            return -1;
    return blob_worker_start(depot, err);
}
