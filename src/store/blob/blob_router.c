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
    return error_null(
        error_set(err, ERROR_UNAVAILABLE, S3_UNAVAILABLE,
                  "the file is in a bucket that the daemon's configuration no longer names"));
}

static struct blob *create_blob(struct blob_store *store, struct error *err)
{
    struct blob_router_kind *kind = (struct blob_router_kind *)store;
    char id[ID_SIZE];

    if (!store->is_remote)
        return kind->folder->ops->create(kind->folder, err);
    id_new_in(kind->router->id_prefix, id);
    return blob_object_create(kind, id, err);
}

/* A file in the folder. Once whole, it gets an id with another prefix, and the worker sees it. */
struct staged {
    struct blob blob;
    struct blob_router_kind *kind;
    struct blob *file;
};

static int write_staged(struct blob *blob, const void *bytes, size_t length, struct error *err)
{
    struct blob *file = ((struct staged *)blob)->file;

    blob->size += length;
    return file->ops->write(file, bytes, length, err);
}

static int finish_staged(struct blob *blob, struct error *err)
{
    return blob_folder_finish_as(((struct staged *)blob)->file, blob->id, err);
}

static void close_staged(struct blob *blob, bool keep)
{
    AUTO_FREE struct staged *staged = (struct staged *)blob;
    struct blob_store *store = &staged->kind->store;
    struct error ignored;

    staged->file->ops->close(staged->file, keep);
    if (keep)
        blob_worker_schedule_moves(staged->kind->router->worker);
    else
        store->ops->remove(store, blob->id, &ignored);
}

static struct blob *create_staged(struct blob_store *store, struct error *err)
{
    static const struct blob_ops ops = {
        .write = write_staged, .finish = finish_staged, .close = close_staged};
    struct blob_router_kind *kind = (struct blob_router_kind *)store;
    struct blob *file = kind->folder->ops->create(kind->folder, err);
    struct staged *staged;

    if (!file || !store->is_remote)
        return file;
    staged = NEW(struct staged);
    *staged = (struct staged){.blob.ops = &ops, .kind = kind, .file = file};
    id_new_in(kind->router->id_prefix, staged->blob.id);
    return &staged->blob;
}

/* One that is being moved, either way, is in its new place before it leaves the old. */
static struct blob *open_blob(struct blob_store *store, const char *id, struct error *err)
{
    struct blob_router_kind *kind = (struct blob_router_kind *)store;
    struct blob *blob = kind->folder->ops->open(kind->folder, id, err);

    if (blob || err->errnum != ENOENT || blob_object_open(kind, id, &blob, err) != 0)
        return blob;
    return kind->folder->ops->open(kind->folder, id, err);
}

static int remove_blob(struct blob_store *store, const char *id, struct error *err)
{
    struct blob_router_kind *kind = (struct blob_router_kind *)store;
    int result;

    /* Before and after, so that no move can slip between the two steps unwarned. */
    blob_worker_note_removal(kind->router->worker, id);
    result = kind->folder->ops->remove(kind->folder, id, err) < 0
                 ? -1
                 : blob_object_discard(kind->router, id, err);
    blob_worker_note_removal(kind->router->worker, id);
    return result;
}

struct visitor {
    const struct blob_router *router;
    int (*visit)(void *, const char *id, struct error *);
    void *context;
};

static int visit_if_old(void *context, const char *id, struct error *err)
{
    const struct visitor *visitor = context;

    return id_is_in(visitor->router->id_prefix, id) ? 0 : visitor->visit(visitor->context, id, err);
}

static int each_old(struct blob_store *store, int (*visit)(void *, const char *, struct error *),
                    void *context, struct error *err)
{
    struct blob_router_kind *kind = (struct blob_router_kind *)store;
    struct visitor visitor = {kind->router, visit, context};
    int64_t after = 0;

    if (kind->folder->ops->each_old(kind->folder, visit_if_old, &visitor, err) < 0)
        return -1;
    for (;;) {
        AUTO_JSON json_t *rows =
            db_rows(kind->router->db, err,
                    "SELECT serial, id FROM objects NOT INDEXED"
                    " WHERE serial > ? AND shelf = ? AND state = 'stored' ORDER BY serial LIMIT ?",
                    after, kind->name, PAGE);

        if (!json_array_size(rows))
            return rows ? 0 : -1;
        DOC_EACH (row, rows) {
            after = doc_int(row, "serial");
            if (visit_if_old(&visitor, doc_text(row, "id"), err) < 0)
                return -1;
        }
    }
}

static void release(struct blob_store *store)
{
    struct blob_router *router = ((struct blob_router_kind *)store)->router;

    if (--router->kinds_in_use)
        return;
    blob_worker_stop(router->worker);
    for (size_t i = 0; i < BLOB_ROUTER_KINDS; i++)
        router->kinds[i].folder->ops->release(router->kinds[i].folder);
    for (size_t i = 0; i < BLOB_ROUTER_BUCKETS; i++)
        s3_free(router->buckets[i]);
    free(router);
}

int blob_router_start(struct blob_router *router, struct error *err)
{
    static const struct blob_ops ops = {.create = create_blob,
                                        .create_nearby = create_staged,
                                        .open = open_blob,
                                        .remove = remove_blob,
                                        .each_old = each_old,
                                        .release = release};
    static const char *const names[] = {
        [BLOB_ROUTER_BLOBS] = "blobs", [BLOB_ROUTER_WORKDIRS] = "workspaces"};

    id_new(router->id_prefix);
    router->lock = (struct lock)LOCK_INIT(LOCK_BLOB_READERS);
    router->kinds_in_use = BLOB_ROUTER_KINDS;
    for (size_t i = 0; i < BLOB_ROUTER_KINDS; i++) {
        router->kinds[i].store.ops = &ops;
        router->kinds[i].store.is_remote = router->buckets[BLOB_ROUTER_CURRENT] != NULL;
        router->kinds[i].router = router;
        router->kinds[i].name = names[i];
    }
    if (blob_object_recover(router, err) < 0 || bucket_owner_reconcile(router, err) < 0)
        return -1;
    for (size_t i = 0; i < BLOB_ROUTER_BUCKETS; i++)
        if (router->buckets[i] && s3_watch(router->buckets[i], router->stopping, err) < 0)
            return -1;
    return blob_worker_start(router, err);
}
