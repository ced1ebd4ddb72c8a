#include "service/snapshots/disk_copy.h"

#include "alcove/base/log.h"
#include "alcove/base/text.h"
#include "alcove/service/lifecycle/make_room.h"
#include "alcove/service/slots/capacity.h"
#include "service/core/wakeup.h"
#include "service/lifecycle/expiry.h"
#include "service/lifecycle/lifecycle.h"
#include "service/outputs/output_history.h"
#include "service/slots/monitor.h"

#define ATTEMPTS 3
#define PLENTY 4 /* times the disk */
#define LEAST_MARGIN (256U << 10)

int disk_copy_snapshot_not_found(const char *id, struct error *err)
{
    return error_set(err, ERROR_NOT_FOUND, "snapshot_not_found",
                     "the conversation has no snapshot \"%s\"", id);
}

static int load(const struct disk_copy *copy, json_t **doc, struct error *err)
{
    struct db *db = slot_db(copy->slot);
    int found;

    if (copy->snapshot) {
        found = db_row(db, doc, err,
                       "SELECT disk, image, archive, ifnull(whole_size, size) AS size, delivered"
                       " FROM snapshots WHERE conversation = ? AND id = ?",
                       slot_conversation(copy->slot), copy->snapshot);
        return found == 0 ? disk_copy_snapshot_not_found(copy->snapshot, err) : found;
    }
    found =
        db_row(db, doc, err,
               "SELECT disk, image, NULL AS archive, disk_bytes AS size, delivered,"
               " (SELECT disk FROM snapshots WHERE conversation = ?1 AND whole_size IS NOT NULL"
               " ORDER BY serial DESC) AS sibling"
               " FROM sandboxes WHERE conversation = ?1 AND disk IS NOT NULL UNION ALL"
               " SELECT NULL, NULL, archive, archive_bytes, archive_delivered, NULL"
               " FROM sandboxes WHERE conversation = ?1 AND disk IS NULL AND archive IS NOT NULL",
               slot_conversation(copy->slot));
    if (found == 0)
        *doc = json_object();
    return found;
}

/* With the slot's lock held. */
static int find_source(struct disk_copy *copy, struct error *err)
{
    struct sandbox_slot *slot = copy->slot;

    if (slot_has_died(slot) && lifecycle_stop(slot, err) < 0)
        return -1;
    monitor_trim(slot);
    json_decref(TAKE(copy->doc));
    sandbox_unref(TAKE(copy->params.live));
    if (load(copy, &copy->doc, err) < 0)
        return -1;
    copy->params.disk = doc_text(copy->doc, "disk");
    copy->params.image = doc_text(copy->doc, "image");
    copy->params.sibling = doc_text(copy->doc, "sibling");
    copy->params.is_snapshot = copy->kind >= DISK_COPY_SNAPSHOT;
    copy->params.live = copy->snapshot ? NULL : slot_ref_sandbox(slot);
    return 0;
}

/* Its bytes count from the start, so that copies made at the same time don't get the same room. */
static int copy_within(struct disk_copy *copy, int64_t bytes, struct error *err)
{
    struct sandbox_slot *slot = copy->slot;
    struct driver *driver = slot_service(slot)->driver;
    int result = 0;

    slot_set_copy_bytes(slot, copy->kind == DISK_COPY_BACKUP ? 0 : bytes);
    if (copy->kind != DISK_COPY_BACKUP)
        result =
            make_room_for_copy(slot_service(slot), slot_workspace(slot), copy->params.disk, err);
    if (result == 0)
        result = driver->ops->copy_disk(driver, &copy->params, err);
    slot_set_copy_bytes(slot, 0);
    return result;
}

static bool has_room(const struct disk_copy *copy, int64_t bytes)
{
    return capacity_has_room(slot_service(copy->slot), slot_workspace(copy->slot), bytes);
}

/* Where space is not plentiful, a first pass counts what a snapshot has to add. */
static int copy_disk(struct disk_copy *copy, struct error *err)
{
    struct sandbox_copy *params = &copy->params;
    uint64_t margin;
    int64_t whole = doc_int(copy->doc, "size");
    int result;

    params->room_bytes = UINT64_MAX;
    if (!params->is_snapshot ||
        has_room(copy, params->mode == SANDBOX_COPY_STILL ? whole : PLENTY * whole))
        return copy_within(copy, whole, err);
    if (copy->kind == DISK_COPY_AHEAD)
        return 0;
    params->room_bytes = 0;
    result = copy_within(copy, 0, err);
    if (result != 0 || !params->new_bytes)
        return result;
    /* Programs may write between the passes. */
    margin = has_room(copy, 2 * (int64_t)params->new_bytes) ? params->new_bytes : 0;
    params->room_bytes = params->new_bytes + margin + LEAST_MARGIN;
    return copy_within(copy, (int64_t)params->room_bytes, err);
}

static void describe_copy(struct disk_copy *copy)
{
    struct driver *driver = slot_service(copy->slot)->driver;
    const char *id = copy->params.id;
    uint64_t size =
        copy->params.is_snapshot ? copy->params.new_bytes : driver->ops->disk_bytes(driver, id);

    copy->is_copied = true;
    if (copy->params.is_snapshot && !text_starts(id, SANDBOX_REMOTE_PREFIX))
        json_object_set(copy->doc, "whole_size", doc_get(copy->doc, "size"));
    json_object_set(copy->doc, "source", doc_get(copy->doc, "disk"));
    doc_set_text(copy->doc, "disk", id);
    doc_set_int(copy->doc, "size", (int64_t)size);
}

int disk_copy_prepare(struct disk_copy *copy, struct error *err)
{
    int result;

    slot_lock(copy->slot);
    result = find_source(copy, err);
    slot_unlock(copy->slot);
    copy->params.mode =
        copy->kind == DISK_COPY_AHEAD ? SANDBOX_COPY_AHEAD : SANDBOX_COPY_BESIDE_USE;
    if (result == 0 && copy->params.disk)
        result = copy_disk(copy, err);
    if (result > 0)
        describe_copy(copy);
    /* The sandbox may have stopped meanwhile, or its disk have been replaced. */
    if (result >= 0 || text_equal(err->code, SANDBOX_GONE) || text_equal(err->code, "disk_lost"))
        return 0;
    return slot_blame_deletion(copy->slot, err);
}

int disk_copy_finish(struct disk_copy *copy, struct error *err)
{
    copy->params.mode = SANDBOX_COPY_STILL;
    for (int attempt = 0; attempt < ATTEMPTS && !copy->is_copied; attempt++) {
        int result = find_source(copy, err);

        if (result == 0 && !copy->params.disk)
            return 0;
        if (result < 0 || (result = copy_disk(copy, err)) < 0)
            return slot_blame_deletion(copy->slot, err);
        if (result > 0)
            describe_copy(copy);
    }
    return copy->is_copied
               ? 0
               : error_set(err, ERROR_UNAVAILABLE, "sandbox_busy",
                           "the sandbox's disk kept changing while it was copied; try again");
}

int disk_copy_adopt(struct db *tx, const struct disk_copy *copy, int64_t conversation,
                    json_t *notices, struct error *err)
{
    AUTO_SANDBOX_ROW struct sandbox_row source = {0};
    AUTO_CONFIG struct config *config = NULL;
    struct sandbox_row_expiry expiry = {0};
    struct sandbox_row row = {.conversation = conversation,
                              .disk = doc_text(copy->doc, "disk"),
                              .image = doc_text(copy->doc, "image"),
                              .archive = doc_text(copy->doc, "archive"),
                              .disk_bytes = doc_int(copy->doc, "size"),
                              .delivered = doc_int(copy->doc, "delivered"),
                              .used_at = clock_wall_ms(),
                              .notices = notices};

    if (sandbox_row_load(tx, slot_conversation(copy->slot), &source, err) < 0)
        return -1;
    /* It has never had a sandbox, so the copy is empty. */
    if (!source.state)
        return 0;
    row.settings = source.settings;
    if (!(config = config_from_settings(row.settings, err)))
        return -1;
    if (row.disk)
        expiry = expiry_of(config, false, row.used_at, row.used_at);
    if (output_history_inherit(tx, source.conversation, conversation, err) < 0)
        return -1;
    return sandbox_row_adopt(tx, &row, expiry, err);
}

int disk_copy_keep(struct db *tx, struct disk_copy *copy, struct error *err)
{
    /* Even a commit that fails may leave the row, so from here on only a sweep removes the disk. */
    if (copy->is_copied)
        *copy->params.id = '\0';
    if (db_commit(tx, DB_DURABLE, err) < 0)
        return -1;
    wakeup_all(slot_service(copy->slot),
               0); /* it has a deadline, and what it replaced is garbage */
    return 0;
}

void disk_copy_release(struct disk_copy *copy)
{
    struct driver *driver = slot_service(copy->slot)->driver;
    struct error err;

    if (*copy->params.id && driver->ops->delete_disk(driver, copy->params.id, &err) < 0)
        log_warn("delete an unused copy of a disk: %s", err.detail);
    sandbox_unref(TAKE(copy->params.live));
    json_decref(TAKE(copy->doc));
}
