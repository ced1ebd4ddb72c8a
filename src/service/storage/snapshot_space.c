#include "service/storage/snapshot_space.h"

#include "alcove/service/core/audit.h"
#include "alcove/service/storage/garbage.h"

_Static_assert(SANDBOX_SERIES_AT + 1 == 17, "as in the index snapshots_by_series");

/* One that is an archive shares that with the saved workspace. */
#define EXPENDABLE                                                                 \
    " FROM snapshots s JOIN conversations c ON c.serial = s.conversation"          \
    " WHERE (s.turn IS NOT NULL OR s.ahead) AND s.size > 0 AND s.disk IS NOT NULL" \
    " AND (?1 IS NULL OR c.workspace = ?1) AND s.disk IS NOT ?2"

/*
 * What is left of a deleted one counts for the oldest. What is gone is taken from the newest, which
 * was given the size of the copy that was made ahead of it.
 */
int snapshot_space_recount(struct service *service, struct db *tx, const char *disk,
                           struct error *err)
{
    AUTO_JSON json_t *rows = db_rows(tx, err,
                                     "SELECT serial, size FROM snapshots WHERE disk IS NOT NULL"
                                     " AND substr(disk, 17) = substr(?, 17) ORDER BY serial",
                                     disk);
    size_t count = json_array_size(rows);
    int64_t left = count ? (int64_t)service->driver->ops->disk_bytes(service->driver, disk) : 0;

    DOC_EACH (row, rows)
        left -= doc_int(row, "size");
    while (left && count) {
        const json_t *changed = json_array_get(rows, left > 0 ? 0 : --count);
        int64_t step = left < -doc_int(changed, "size") ? -doc_int(changed, "size") : left;

        if (db_exec(tx, err, "UPDATE snapshots SET size = size + ? WHERE serial = ?", step,
                    doc_int(changed, "serial")) < 0)
            return -1;
        left -= step;
    }
    return rows ? 0 : -1;
}

int snapshot_space_expendable(struct service *service, const char *workspace, const char *kept,
                              int64_t *bytes, struct error *err)
{
    /* The oldest counts for what all share, and a later one that stays keeps that. */
    return db_int(service->db, bytes, err,
                  "SELECT ifnull(sum(s.size), 0)" EXPENDABLE
                  " AND NOT EXISTS (SELECT 1 FROM snapshots"
                  " WHERE conversation = s.conversation AND whole_size IS NOT NULL"
                  " GROUP BY conversation HAVING min(serial) = s.serial"
                  " AND max(turn IS NULL AND NOT ahead))",
                  workspace, kept);
}

/* A conversation that has no user stands for itself. */
static int choose(struct db *db, const char *workspace, const char *kept, json_t **row,
                  struct error *err)
{
    return db_row(db, row, err,
                  "SELECT e.* FROM (SELECT s.serial, s.id, s.turn, s.ahead, s.size, c.workspace,"
                  " c.user, c.id AS conversation, c.stored_bytes" EXPENDABLE ") e"
                  " LEFT JOIN (SELECT workspace, user, sum(stored_bytes) AS bytes"
                  " FROM conversations GROUP BY workspace, user) u USING (workspace, user)"
                  " ORDER BY e.ahead DESC, ifnull(u.bytes, e.stored_bytes) DESC, e.serial LIMIT 1",
                  workspace, kept);
}

int snapshot_space_evict(struct service *service, const char *workspace, const char *kept,
                         struct error *err)
{
    AUTO_JSON json_t *row = NULL, *facts = NULL;
    AUTO_GARBAGE struct garbage_batch batch = {0};
    AUTO_TX struct db *tx = NULL;
    int found = choose(service->db, workspace, kept, &row, err);

    if (found <= 0)
        return found;
    facts = json_pack("{s:O, s:O?, s:O}", "snapshot", doc_get(row, "id"), "turn",
                      doc_get(row, "turn"), "size", doc_get(row, "size"));
    if (!(tx = garbage_begin(service, &batch, err)) ||
        (found = db_exec(tx, err, "DELETE FROM snapshots WHERE id = ?", doc_text(row, "id"))) < 0 ||
        (found && !doc_bool(row, "ahead") &&
         audit_eviction(tx, "snapshot.evict", row, facts, err) < 0) ||
        garbage_commit(tx, &batch, err) < 0)
        return -1;
    return garbage_collect_batch(&batch, err) < 0 ? -1 : 1;
}
