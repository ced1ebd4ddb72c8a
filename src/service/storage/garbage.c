#include "alcove/service/storage/garbage.h"

#include "alcove/base/log.h"
#include "alcove/base/text.h"
#include "service/core/wakeup.h"
#include "service/storage/snapshot_space.h"

enum kind {
    BLOB,
    ARCHIVE,
    DISK,
    LAYER
};

/* A new row names only a new file, or one that a row names already. So what is unnamed stays so. */
static const struct {
    const char *name, *named_by;
} kinds[] = {
    [BLOB] = {"blob", "SELECT 1 FROM attachments WHERE blob = ?1"
                      " UNION ALL SELECT 1 FROM artifacts WHERE blob = ?1"
                      " UNION ALL SELECT 1 FROM skill_versions WHERE blob = ?1"
                      " UNION ALL SELECT 1 FROM links WHERE blob = ?1 LIMIT 1"},
    [ARCHIVE] = {"archive", "SELECT 1 FROM sandboxes WHERE archive = ?1 UNION ALL"
                            " SELECT 1 FROM snapshots WHERE archive = ?1 LIMIT 1"},
    [DISK] = {"disk", "SELECT 1 FROM sandboxes WHERE disk = ?1"
                      " UNION ALL SELECT 1 FROM snapshots WHERE disk = ?1"},
    [LAYER] = {"layer", "SELECT 1 FROM layers WHERE id = ?"},
};

const char garbage_named_files[] =
    "SELECT * FROM (SELECT 'blobs' AS shelf, blob AS id, 0 AS changes FROM attachments"
    " UNION ALL SELECT 'blobs', blob, 0 FROM artifacts"
    " UNION ALL SELECT 'blobs', blob, 0 FROM skill_versions"
    " UNION ALL SELECT 'blobs', blob, 0 FROM links"
    " UNION ALL SELECT 'workspaces', archive, 0 FROM sandboxes"
    " UNION ALL SELECT 'workspaces', archive, 0 FROM snapshots"
    " UNION ALL SELECT 'layers', id, 0 FROM layers"
    " UNION ALL SELECT 'disks', disk, 0 FROM snapshots"
    " UNION ALL SELECT 'disks', disk, 1 FROM sandboxes) WHERE id IS NOT NULL";

static int remove_if_unnamed(struct service *service, enum kind kind, const char *id,
                             struct error *err)
{
    struct blob_store *store = kind == BLOB ? service->blobs : service->archives;
    struct driver *driver = service->driver;
    AUTO_TX struct db *tx = NULL;
    int named = db_exists(service->db, err, kinds[kind].named_by, id);

    if (named != 0)
        return named;
    if (kind == BLOB || kind == ARCHIVE)
        return store->ops->remove(store, id, err);
    if (kind == LAYER)
        return driver->ops->delete_layer(driver, id, err);
    if (driver->ops->delete_disk(driver, id, err) < 0 || !(tx = db_begin(service->db, err)) ||
        snapshot_space_recount(service, tx, id, err) < 0)
        return -1;
    return db_commit(tx, DB_FAST, err);
}

static int collect_row(struct service *service, const json_t *row, struct error *err)
{
    for (enum kind kind = 0; kind < COUNT_OF(kinds); kind++)
        if (text_equal(kinds[kind].name, doc_text(row, "kind")) &&
            remove_if_unnamed(service, kind, doc_text(row, "id"), err) < 0)
            return -1;
    return db_exec(service->db, err, "DELETE FROM garbage WHERE serial = ?",
                   doc_int(row, "serial"));
}

/* Or a power cut could bring back a row whose file is gone. */
static int make_deletions_durable(struct db *db, struct error *err)
{
    AUTO_TX struct db *tx = db_begin(db, err);

    return tx ? db_commit(tx, DB_DURABLE, err) : -1;
}

/* One that can't be removed now holds up no other. */
static int collect_between(struct service *service, int64_t after, int64_t last, struct error *err)
{
    int result = 0;

    while (after < last) {
        struct error failure;
        AUTO_JSON json_t *rows = db_rows(
            service->db, err,
            "SELECT * FROM garbage WHERE serial > ? AND serial <= ? ORDER BY serial LIMIT 256",
            after, last);

        if (!json_array_size(rows))
            return rows ? result : -1;
        DOC_EACH (row, rows) {
            after = doc_int(row, "serial");
            if (collect_row(service, row, &failure) < 0) {
                *err = failure;
                result = -1;
            }
        }
    }
    return result;
}

static int find_last(struct db *db, int64_t *serial, struct error *err)
{
    return db_int(db, serial, err, "SELECT ifnull(max(serial), 0) FROM garbage");
}

int garbage_collect(struct service *service, struct error *err)
{
    int64_t last = 0;

    if (find_last(service->db, &last, err) < 0 ||
        (last && make_deletions_durable(service->db, err) < 0))
        return -1;
    return collect_between(service, 0, last, err);
}

int garbage_collect_one(struct service *service, const char *id, struct error *err)
{
    AUTO_JSON json_t *row = NULL;
    int found = db_row(service->db, &row, err, "SELECT * FROM garbage WHERE id = ?", id);

    if (found <= 0)
        return found;
    return make_deletions_durable(service->db, err) < 0 ? -1 : collect_row(service, row, err);
}

struct db *garbage_begin(struct service *service, struct garbage_batch *batch, struct error *err)
{
    AUTO_TX struct db *tx = db_begin(service->db, err);

    batch->service = service;
    return tx && find_last(tx, &batch->after, err) >= 0 ? TAKE(tx) : NULL;
}

int garbage_commit(struct db *tx, struct garbage_batch *batch, struct error *err)
{
    batch->conversations = db_rows(tx, err,
                                   "DELETE FROM garbage WHERE serial > ? AND kind = 'conversation'"
                                   " RETURNING CAST(id AS INTEGER) AS serial",
                                   batch->after);
    if (!batch->conversations || find_last(tx, &batch->last, err) < 0)
        return -1;
    return db_commit(tx, DB_DURABLE, err);
}

int garbage_collect_batch(const struct garbage_batch *batch, struct error *err)
{
    if (collect_between(batch->service, batch->after, batch->last, err) == 0)
        return 0;
    log_warn("remove what was deleted, which is tried again: %s", err->detail);
    wakeup_all(batch->service, 0);
    return -1;
}

void garbage_release(struct garbage_batch *batch)
{
    json_decref(TAKE(batch->conversations));
}

struct finder {
    struct service *service;
    enum kind kind;
};

static int sweep_one(void *context, const char *id, struct error *err)
{
    const struct finder *finder = context;

    if (service_check_serving(finder->service, err) < 0)
        return -1;
    return remove_if_unnamed(finder->service, finder->kind, id, err);
}

/* Takes over the ids, which are NULL after a failure. */
static int sweep_listed(struct service *service, enum kind kind, json_t *listed, struct error *err)
{
    AUTO_JSON json_t *ids = listed;

    DOC_EACH (id, ids)
        if (sweep_one(&(struct finder){service, kind}, json_string_value(id), err) < 0)
            return -1;
    return ids ? 0 : -1;
}

int garbage_sweep(struct service *service, struct error *err)
{
    struct blob_store *stores[] = {[BLOB] = service->blobs, [ARCHIVE] = service->archives};
    struct driver *driver = service->driver;

    if (sweep_listed(service, DISK, driver->ops->old_disks(driver, err), err) < 0 ||
        sweep_listed(service, LAYER, driver->ops->old_layers(driver, err), err) < 0)
        return -1;
    for (enum kind i = 0; i < COUNT_OF(stores); i++)
        if (stores[i]->ops->each_old(stores[i], sweep_one, &(struct finder){service, i}, err) < 0)
            return -1;
    return 0;
}
