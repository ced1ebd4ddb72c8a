
#include "alcove/service/storage/sandbox_row.h"
#include "alcove/base/clock.h"
#include "alcove/sandbox/driver.h"
#include "alcove/schema/field.h"

#define SHORTEST_RETRY_MS 1000
#define LONGEST_RETRY_MS 3600000

#define COLUMN(name, kind, ...) FIELD_COLUMN(sandbox_row, name, kind, __VA_ARGS__)
#define NULLABLE .flags = FIELD_NULLABLE

static const struct field columns[] = {
    COLUMN(conversation, INT),
    COLUMN(state, STRING),
    COLUMN(disk, STRING, NULLABLE),
    COLUMN(image, STRING, NULLABLE),
    COLUMN(disk_bytes, INT),
    COLUMN(boot, STRING, NULLABLE),
    COLUMN(delivered, INT),
    COLUMN(flushed, INT, NULLABLE),
    COLUMN(used_at, TIME),
    COLUMN(rested_at, TIME, NULLABLE),
    COLUMN(expires_at, TIME, NULLABLE),
    COLUMN(due_at, TIME, NULLABLE),
    COLUMN(notices, LIST, NULLABLE),
    COLUMN(archive, STRING, NULLABLE),
    COLUMN(archived_at, TIME, NULLABLE),
    COLUMN(archive_bytes, INT),
    COLUMN(archive_delivered, INT),
    COLUMN(settings, MAP),
    COLUMN(outputs_delivered_in, STRING, NULLABLE),
    FIELD_END,
};

void sandbox_row_release(struct sandbox_row *row)
{
    json_decref(row->doc);
    *row = (struct sandbox_row){0};
}

int sandbox_row_load(struct db *db, int64_t conversation, struct sandbox_row *row,
                     struct error *err)
{
    int found = db_row(db, &row->doc, err,
                       "SELECT s.* FROM conversations c"
                       " LEFT JOIN sandboxes s ON s.conversation = c.serial WHERE c.serial = ?",
                       conversation);

    if (doc_get(row->doc, "conversation") && field_bind(columns, row->doc, row, err) < 0)
        return -1;
    return found;
}

int sandbox_row_start(struct db *db, const struct sandbox_row *started, const char *fingerprint,
                      struct error *err)
{
    return db_exec(
        db, err,
        "INSERT INTO sandboxes (conversation, state, disk, image, boot, used_at, settings)"
        " SELECT serial, 'running', ?2, ?3, ?4, ?6, ?7 FROM conversations WHERE serial = ?1"
        " ON CONFLICT DO UPDATE SET state = 'running', disk = ?2, image = ?3, boot = ?4,"
        " delivered = ?5, used_at = ?6, expires_at = NULL, save_at = NULL, settings = ?7,"
        " flushed = iif(disk IS ?2, flushed, iif(?8 IS NULL, NULL, ?5)),"
        " archive_fingerprint = iif(disk IS ?2, archive_fingerprint, ?8)",
        started->conversation, started->disk, started->image, started->boot, started->delivered,
        clock_wall_ms(), started->settings, db_nonempty(fingerprint));
}

int sandbox_row_resume(struct db *db, int64_t conversation, struct error *err)
{
    return db_exec(
        db, err, "UPDATE sandboxes SET state = 'running', expires_at = NULL WHERE conversation = ?",
        conversation);
}

int sandbox_row_rest(struct db *db, const struct sandbox_row *rested,
                     struct sandbox_row_expiry expiry, struct error *err)
{
    return db_exec(db, err,
                   "UPDATE sandboxes SET state = ?1, used_at = ?2, disk_bytes = ?3,"
                   " rested_at = iif(state = 'running', ?4, rested_at),"
                   " expires_at = iif(state = 'running', nullif(?5, 0), expires_at),"
                   " save_at = iif(?1 = 'stopped', nullif(?6, 0), NULL) WHERE conversation = ?7",
                   rested->state, rested->used_at, rested->disk_bytes, rested->rested_at,
                   expiry.free_at, expiry.save_at, rested->conversation);
}

int sandbox_row_adopt(struct db *tx, const struct sandbox_row *copy,
                      struct sandbox_row_expiry expiry, struct error *err)
{
    if (db_exec(tx, err,
                "INSERT INTO sandboxes (conversation, state, used_at, settings)"
                " VALUES (?, 'none', ?, ?) ON CONFLICT DO NOTHING",
                copy->conversation, copy->used_at, copy->settings) < 0)
        return -1;
    return db_exec(tx, err,
                   "UPDATE sandboxes SET state = iif(?1 IS NULL, 'none', 'stopped'), disk = ?1,"
                   " image = ?2, archive = ?3, disk_bytes = iif(?1 IS NULL, 0, ?4),"
                   " archive_bytes = iif(?3 IS NULL, 0, ?4), delivered = ?5, flushed = ?5,"
                   " archive_delivered = ?5, archive_fingerprint = NULL,"
                   " archived_at = iif(?3 IS NULL, NULL, ?6), used_at = ?6, rested_at = ?6,"
                   " expires_at = nullif(?7, 0), save_at = nullif(?8, 0), notices = ?9,"
                   " outputs_delivered_in = NULL WHERE conversation = ?10",
                   copy->disk, copy->image, copy->archive, copy->disk_bytes, copy->delivered,
                   copy->used_at, expiry.free_at, expiry.save_at, copy->notices,
                   copy->conversation);
}

int sandbox_row_drop_disk(struct db *db, int64_t conversation, bool keep_archive, struct error *err)
{
    return db_exec(db, err,
                   "UPDATE sandboxes SET state = 'none', disk = NULL, disk_bytes = 0,"
                   " expires_at = NULL, save_at = NULL, archive = iif(?1, archive, NULL),"
                   " archive_bytes = iif(?1, archive_bytes, 0), notices = iif(?1, notices,"
                   " (SELECT json_group_array(json(value)) FROM json_each(notices)"
                   " WHERE value ->> 'code' = 'artifact_skipped')),"
                   " archived_at = iif(?1, archived_at, NULL) WHERE conversation = ?2",
                   keep_archive, conversation);
}

int sandbox_row_drop_files(struct db *db, int64_t conversation, struct error *err)
{
    return db_exec(db, err,
                   "UPDATE sandboxes SET state = 'none', disk = NULL, archive = NULL,"
                   " disk_bytes = 0, archive_bytes = 0, expires_at = NULL, save_at = NULL"
                   " WHERE conversation = ?",
                   conversation);
}

int sandbox_row_touch(struct db *db, int64_t conversation, struct error *err)
{
    return db_exec(db, err, "UPDATE sandboxes SET used_at = ? WHERE conversation = ?",
                   clock_wall_ms(), conversation);
}

int sandbox_row_set_notices(struct db *db, int64_t conversation, const json_t *notices,
                            struct error *err)
{
    return db_exec(db, err, "UPDATE sandboxes SET notices = ? WHERE conversation = ?", notices,
                   conversation);
}

int sandbox_row_set_disk_bytes(struct db *db, int64_t conversation, uint64_t bytes,
                               struct error *err)
{
    return db_exec(db, err, "UPDATE sandboxes SET disk_bytes = ? WHERE conversation = ?",
                   (int64_t)bytes, conversation);
}

int sandbox_row_patch_settings(struct db *db, int64_t conversation, const json_t *patch,
                               struct error *err)
{
    return db_exec(db, err,
                   "UPDATE sandboxes SET settings = json_patch(settings, ?) WHERE conversation = ?",
                   patch, conversation);
}

int sandbox_row_set_outputs_delivered(struct db *db, int64_t conversation, const char *boot,
                                      struct error *err)
{
    return db_exec(db, err, "UPDATE sandboxes SET outputs_delivered_in = ? WHERE conversation = ?",
                   boot, conversation);
}

int sandbox_row_set_expiry(struct db *db, int64_t conversation, struct sandbox_row_expiry expiry,
                           struct error *err)
{
    return db_exec(db, err,
                   "UPDATE sandboxes SET expires_at = nullif(?, 0),"
                   " save_at = iif(state = 'stopped', nullif(?, 0), NULL) WHERE conversation = ?",
                   expiry.free_at, expiry.save_at, conversation);
}

int sandbox_row_clear_save(struct db *db, int64_t conversation, struct error *err)
{
    return db_exec(db, err, "UPDATE sandboxes SET save_at = NULL WHERE conversation = ?",
                   conversation);
}

#define LATER "?1 + min(max((?1 - used_at) / 4, ?2), ?3)"

int sandbox_row_postpone_expiry(struct db *db, int64_t conversation, struct error *err)
{
    return db_exec(db, err,
                   "UPDATE sandboxes SET expires_at = iif(expires_at <= ?1, " LATER ", expires_at),"
                   " save_at = iif(save_at <= ?1, " LATER ", save_at) WHERE conversation = ?4",
                   clock_wall_ms(), SHORTEST_RETRY_MS, LONGEST_RETRY_MS, conversation);
}

int sandbox_row_set_delivered(struct db *db, int64_t conversation, int64_t version,
                              struct error *err)
{
    return db_exec(db, err, "UPDATE sandboxes SET delivered = ? WHERE conversation = ?", version,
                   conversation);
}

int sandbox_row_settle_delivered(struct db *db, int64_t conversation, bool flushed,
                                 struct error *err)
{
    return db_exec(
        db, err,
        flushed ? "UPDATE sandboxes SET flushed = delivered WHERE conversation = ?"
                : "UPDATE sandboxes SET delivered = ifnull(flushed, 0) WHERE conversation = ?",
        conversation);
}

int sandbox_row_recover_delivered(struct db *db, const char *boot, struct error *err)
{
    return db_exec(
        db, err,
        "UPDATE sandboxes INDEXED BY unflushed_sandboxes SET delivered = ifnull(flushed, 0)"
        " WHERE disk IS NOT NULL AND boot <> ? AND delivered <> ifnull(flushed, 0)",
        boot);
}

int sandbox_row_raise_flushed(struct db *db, const char *disk, int64_t version, struct error *err)
{
    return db_exec(db, err,
                   "UPDATE sandboxes SET flushed = max(ifnull(flushed, 0), ?) WHERE disk = ?",
                   version, disk);
}

int sandbox_row_set_archive(struct db *db, int64_t conversation, const char *archive,
                            uint64_t bytes, const char *fingerprint, struct error *err)
{
    return db_exec(db, err,
                   "UPDATE sandboxes SET archive = ?, archive_bytes = ?, archived_at = ?,"
                   " archive_fingerprint = ?, archive_delivered = delivered WHERE conversation = ?",
                   archive, (int64_t)bytes, clock_wall_ms(), fingerprint, conversation);
}

int sandbox_row_confirm_archive(struct db *db, int64_t conversation, const char *fingerprint,
                                struct error *err)
{
    return db_exec(db, err,
                   "UPDATE sandboxes SET archive_delivered = delivered"
                   " WHERE conversation = ? AND archive_fingerprint = ?",
                   conversation, fingerprint);
}

int sandbox_row_distrust_archive(struct db *db, int64_t conversation, struct error *err)
{
    return db_exec(db, err,
                   "UPDATE sandboxes SET archive_fingerprint = NULL WHERE conversation = ?",
                   conversation);
}

const char sandbox_row_mark_flushed[] =
    "UPDATE sandboxes SET flushed = delivered"
    " WHERE boot = ? AND disk NOT GLOB '" SANDBOX_REMOTE_PREFIX "*'";
