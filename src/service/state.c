#include "alcove/service/state.h"

#include "alcove/base/clock.h"
#include "alcove/base/log.h"
#include "alcove/base/text.h"
#include "alcove/service/capacity.h"
#include "alcove/service/expiry.h"
#include "alcove/service/janitor.h"
#include "alcove/service/lifecycle.h"
#include "alcove/service/monitor.h"

int state_snapshot_not_found(const char *id, struct error *err)
{
    return error_set(err, ERROR_NOT_FOUND, "snapshot_not_found",
                     "the conversation has no snapshot \"%s\"", id);
}

static int load(const struct computer *computer, const char *snapshot, json_t **doc,
                struct error *err)
{
    struct db *db = computer->service->db;
    int found;

    if (snapshot) {
        found = db_row(db, doc, err,
                       "SELECT disk, image, archive, size, delivered FROM snapshots"
                       " WHERE conversation = ? AND id = ?",
                       computer->conversation, snapshot);
        return found == 0 ? state_snapshot_not_found(snapshot, err) : found;
    }
    found = db_row(db, doc, err,
                   "SELECT disk, image, NULL AS archive, disk_bytes AS size, delivered"
                   " FROM sandboxes WHERE conversation = ?1 AND disk IS NOT NULL UNION ALL"
                   " SELECT NULL, NULL, archive, archive_bytes, archive_delivered FROM sandboxes"
                   " WHERE conversation = ?1 AND disk IS NULL AND archive IS NOT NULL",
                   computer->conversation);
    if (found == 0)
        *doc = json_object();
    return found;
}

static void promise(struct computer *computer, int64_t bytes)
{
    LOCK(&computer->service->computers->lock);

    computer->copying_bytes = (uint64_t)bytes;
}

/* Its bytes count from the start, so that copies made at the same time don't get the same room. */
static int copy_disk(struct computer *computer, struct sandbox *live, json_t *doc,
                     struct error *err)
{
    struct driver *driver = computer->service->driver;
    char copy[ID_SIZE];
    int result;

    promise(computer, doc_int(doc, "size"));
    result = capacity_store(computer->service, computer->workspace, 0, err);
    if (result == 0)
        result = live ? live->ops->snapshot(live, copy, err)
                      : driver->ops->copy_disk(driver, doc_text(doc, "disk"),
                                               doc_text(doc, "image"), copy, err);
    promise(computer, 0);
    if (result < 0)
        return -1;
    doc_set_text(doc, "disk", copy);
    json_object_set_new(doc, "size",
                        json_integer((json_int_t)driver->ops->disk_bytes(driver, copy)));
    return 0;
}

int state_copy(struct computer *computer, const char *snapshot, struct state *state,
               struct error *err)
{
    AUTO_JSON json_t *doc = NULL;

    if (computer->sandbox && !computer->sandbox->ops->alive(computer->sandbox) &&
        lifecycle_stop(computer, err) < 0)
        return -1;
    monitor_trim(computer);
    if (load(computer, snapshot, &doc, err) < 0 ||
        (doc_text(doc, "disk") &&
         copy_disk(computer, snapshot ? NULL : computer->sandbox, doc, err) < 0))
        return computer_blame_deletion(computer, err);
    *state = (struct state){computer->service, TAKE(doc)};
    return 0;
}

int state_adopt(struct db *tx, const struct computer *computer, int64_t conversation,
                const struct state *state, const json_t *notices, struct error *err)
{
    const json_t *doc = state->doc;
    const char *disk = doc_text(doc, "disk");
    AUTO_JSON json_t *row = NULL;
    int64_t now = clock_wall_ms();
    struct expiry expiry = {0};
    int found = db_row(tx, &row, err, "SELECT settings FROM sandboxes WHERE conversation = ?",
                       computer->conversation);

    /* With no row, it has never had a sandbox, so the state is empty. */
    if (found <= 0)
        return found;
    if (disk)
        expiry = expiry_of(doc_get(row, "settings"), false, now, now);
    if (db_exec(tx, err,
                "INSERT INTO sandboxes (conversation, state, used_at, settings)"
                " VALUES (?, 'none', ?, ?) ON CONFLICT DO NOTHING",
                conversation, now, doc_get(row, "settings")) < 0)
        return -1;
    return db_exec(tx, err,
                   "UPDATE sandboxes SET state = iif(?1 IS NULL, 'none', 'stopped'), disk = ?1,"
                   " image = ?2, archive = ?3, disk_bytes = iif(?1 IS NULL, 0, ?4),"
                   " archive_bytes = iif(?3 IS NULL, 0, ?4), delivered = ?5, flushed = ?5,"
                   " archive_delivered = ?5, archive_fingerprint = NULL,"
                   " archived_at = iif(?3 IS NULL, NULL, ?6), used_at = ?6, rested_at = ?6,"
                   " expires_at = nullif(?7, 0), save_at = nullif(?8, 0), notices = ?9"
                   " WHERE conversation = ?10",
                   disk, doc_text(doc, "image"), doc_text(doc, "archive"), doc_int(doc, "size"),
                   doc_int(doc, "delivered"), now, expiry.free_at, expiry.save_at, notices,
                   conversation);
}

int state_keep(struct db *tx, struct state *state, struct error *err)
{
    /* Even a commit that fails may leave the row, so from here on only a sweep removes the disk. */
    json_object_del(state->doc, "disk");
    if (db_commit(tx, DB_DURABLE, err) < 0)
        return -1;
    janitor_expect(state->service, 0); /* it has a deadline, and what it replaced is garbage */
    return 0;
}

void state_release(struct state *state)
{
    const char *disk = doc_text(state->doc, "disk");
    struct error err;

    if (disk && state->service->driver->ops->delete_disk(state->service->driver, disk, &err) < 0)
        log_warn("delete an unused copy of a disk: %s", err.detail);
    json_decref(TAKE(state->doc));
}
