#include "alcove/service/snapshots/snapshot.h"

#include "alcove/base/log.h"
#include "alcove/service/core/notice.h"
#include "alcove/service/lifecycle/output_delivery.h"
#include "alcove/service/storage/garbage.h"
#include "service/lifecycle/lifecycle.h"
#include "service/snapshots/disk_copy.h"
#include "service/storage/snapshot_space.h"

#define SHOWN "id, name, turn, size, created_at"

const struct field snapshot_fields[] = {
    FIELD("id", STRING, "The snapshot's id.", .flags = FIELD_READ_ONLY),
    FIELD("name", STRING, "Any label.", .max = 256, .flags = FIELD_NULLABLE | FIELD_PRINTABLE),
    FIELD("turn", ID, "The turn at whose beginning it was taken.",
          .flags = FIELD_NULLABLE | FIELD_READ_ONLY),
    FIELD("size", INT, "The bytes that it adds to the conversation's other snapshots.",
          .flags = FIELD_READ_ONLY),
    FIELD("created_at", TIME, "When it was taken.", .flags = FIELD_READ_ONLY),
    FIELD_END_AS("Snapshot"),
};

/* Gives the serial of the one that must go to make room, or 0. */
static int find_room(const struct sandbox_slot *slot, bool for_turn, int64_t *oldest,
                     struct error *err)
{
    AUTO_JSON json_t *row = NULL;

    if (db_row(slot_db(slot), &row, err,
               "SELECT count(*) AS count, min(serial) FILTER (WHERE turn IS NOT NULL) AS oldest"
               " FROM snapshots WHERE conversation = ? AND NOT ahead",
               slot_conversation(slot)) < 0)
        return -1;
    *oldest = 0;
    if (doc_int(row, "count") < SNAPSHOT_MAX_PER_CONVERSATION)
        return 0;
    *oldest = for_turn ? doc_int(row, "oldest") : 0;
    return *oldest ? 0
                   : error_set(err, ERROR_CONFLICT, "too_many_snapshots",
                               "a conversation may have %d snapshots; delete some",
                               SNAPSHOT_MAX_PER_CONVERSATION);
}

/* It takes the place of the copy that was made ahead, whose blocks it shares. */
static int insert(struct db *tx, const struct disk_copy *copy, const char *name, const char *turn,
                  json_t **shown, struct error *err)
{
    const struct sandbox_slot *slot = copy->slot;
    const json_t *doc = copy->doc;
    int64_t ahead_bytes = 0;
    char id[ID_SIZE];
    int made;

    id_new(id);
    if (db_int(tx, &ahead_bytes, err,
               "DELETE FROM snapshots WHERE conversation = ? AND ahead RETURNING size",
               slot_conversation(slot)) < 0)
        return -1;
    made = db_exec(
        tx, err,
        "INSERT INTO snapshots (id, conversation, name, turn, disk, image, archive, size,"
        " whole_size, ahead, delivered, created_at)"
        " SELECT ?, serial, ?, ?, ?, ?, ?, ?, nullif(?, -1), ?, ?, ?"
        " FROM conversations WHERE serial = ?",
        id, name, turn, doc_text(doc, "disk"), doc_text(doc, "image"), doc_text(doc, "archive"),
        doc_int(doc, "size") + ahead_bytes,
        doc_get(doc, "whole_size") ? doc_int(doc, "whole_size") : -1, copy->kind == DISK_COPY_AHEAD,
        doc_int(doc, "delivered"), clock_wall_ms(), slot_conversation(slot));
    if (made <= 0)
        return made < 0 ? -1 : conversation_gone(err);
    if (snapshot_space_recount(slot_service(slot), tx, doc_text(doc, "disk"), err) < 0)
        return -1;
    *shown = snapshot_get(tx, slot_conversation(slot), id, err);
    return *shown ? 0 : -1;
}

json_t *snapshot_take(struct service *service, const struct conversation *conversation,
                      const char *name, const char *turn, struct error *err)
{
    AUTO_SLOT struct sandbox_slot *slot = slot_ref_of(service, conversation);
    LOCK(slot_copy_lock(slot));
    AUTO_DISK_COPY struct disk_copy copy = {.slot = slot, .kind = DISK_COPY_SNAPSHOT};
    AUTO_JSON json_t *shown = NULL;
    int64_t oldest;

    if (db_row(service->db, &shown, err,
               "SELECT " SHOWN " FROM snapshots WHERE conversation = ? AND turn = ?",
               conversation->serial, turn) != 0)
        return TAKE(shown);
    if (find_room(slot, turn != NULL, &oldest, err) < 0 || disk_copy_prepare(&copy, err) < 0)
        return NULL;

    SLOT_LOCK(slot);
    AUTO_TX struct db *tx = NULL;

    if (disk_copy_finish(&copy, err) < 0 || !(tx = db_begin(service->db, err)) ||
        db_exec(tx, err, "DELETE FROM snapshots WHERE serial = ?", oldest) < 0 ||
        insert(tx, &copy, name, turn, &shown, err) < 0 || disk_copy_keep(tx, &copy, err) < 0)
        return NULL;
    return TAKE(shown);
}

static int copy_ahead(struct sandbox_slot *slot, struct error *err)
{
    struct db *db = slot_db(slot);
    LOCK(slot_copy_lock(slot));
    AUTO_DISK_COPY struct disk_copy copy = {.slot = slot, .kind = DISK_COPY_AHEAD};
    AUTO_JSON json_t *shown = NULL;
    AUTO_TX struct db *tx = NULL;
    int wanted =
        db_exists(db, err, "SELECT 1 FROM snapshots WHERE conversation = ? AND turn IS NOT NULL",
                  slot_conversation(slot));

    if (wanted <= 0 || disk_copy_prepare(&copy, err) < 0)
        return wanted ? -1 : 0;
    if (!copy.is_copied || !(tx = db_begin(db, err)))
        return copy.is_copied ? -1 : 0;
    wanted =
        db_exists(tx, err, "SELECT 1 FROM sandboxes WHERE disk = ?", doc_text(copy.doc, "source"));
    if (wanted <= 0)
        return wanted;
    return insert(tx, &copy, NULL, NULL, &shown, err) < 0 ? -1 : disk_copy_keep(tx, &copy, err);
}

void snapshot_copy_ahead(struct sandbox_slot *slot)
{
    struct error err;

    if (copy_ahead(slot, &err) < 0 && err.kind != ERROR_GONE)
        log_warn("prepare a turn's snapshot: %s", err.detail);
}

json_t *snapshot_get(struct db *db, int64_t conversation, const char *id, struct error *err)
{
    json_t *shown = NULL;

    if (db_row(db, &shown, err, "SELECT " SHOWN " FROM snapshots WHERE conversation = ? AND id = ?",
               conversation, id) == 0)
        disk_copy_snapshot_not_found(id, err);
    return shown;
}

json_t *snapshot_list(struct db *db, int64_t conversation, const struct page *page,
                      struct error *err)
{
    return db_rows(db, err,
                   "SELECT " SHOWN ", serial AS cursor FROM snapshots"
                   " WHERE conversation = ? AND serial > ? AND NOT ahead ORDER BY serial LIMIT ?",
                   conversation, page->after_number, page->fetch);
}

/* Not while it is being copied. A copy that was made ahead would keep its files. */
static int delete_rows(struct sandbox_slot *slot, const char *id, struct garbage_batch *batch,
                       struct error *err)
{
    LOCK(slot_copy_lock(slot));
    AUTO_TX struct db *tx = garbage_begin(slot_service(slot), batch, err);
    int deleted =
        !tx ? -1
            : db_exec(tx, err,
                      "DELETE FROM snapshots WHERE conversation = ?1 AND (id = ?2 OR ahead)"
                      " AND EXISTS (SELECT 1 FROM snapshots WHERE conversation = ?1 AND id = ?2)",
                      slot_conversation(slot), id);

    if (deleted == 0)
        return disk_copy_snapshot_not_found(id, err);
    return deleted < 0 ? -1 : garbage_commit(tx, batch, err);
}

int snapshot_delete(struct service *service, const struct conversation *conversation,
                    const char *id, struct error *err)
{
    AUTO_SLOT struct sandbox_slot *slot = slot_ref_of(service, conversation);
    AUTO_GARBAGE struct garbage_batch batch = {0};

    if (delete_rows(slot, id, &batch, err) < 0)
        return -1;
    garbage_collect_batch(&batch, err);
    return 0;
}

int snapshot_restore(struct service *service, const struct conversation *conversation,
                     const char *id, struct error *err)
{
    AUTO_SLOT struct sandbox_slot *slot = slot_ref_of(service, conversation);
    LOCK(slot_copy_lock(slot));
    SLOT_LOCK(slot);
    AUTO_JSON json_t *notices = json_array();
    AUTO_DISK_COPY struct disk_copy copy = {.slot = slot, .snapshot = id};
    AUTO_TX struct db *tx = NULL;
    int result;

    notice_add(notices, "rolled_back",
               "The sandbox was rolled back to a snapshot. Files and packages are as they were "
               "then, but for newer attachments; programs that were running have ended.");
    if (slot_refuse_during_run(slot, err) < 0 || disk_copy_finish(&copy, err) < 0 ||
        output_delivery_before_loss(slot, err) < 0 || !(tx = db_begin(slot_db(slot), err)) ||
        disk_copy_adopt(tx, &copy, slot_conversation(slot), notices, err) < 0)
        return -1;
    result = disk_copy_keep(tx, &copy, err);
    /* After a failure the row may name either disk, and the one that it doesn't is swept up. */
    lifecycle_end(slot, result < 0);
    return result;
}
