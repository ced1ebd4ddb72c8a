#include "alcove/service/snapshot.h"

#include "alcove/base/clock.h"
#include "alcove/service/conversation.h"
#include "alcove/service/garbage.h"
#include "alcove/service/lifecycle.h"
#include "alcove/service/notice.h"
#include "alcove/service/state.h"

#define SHOWN "id, name, turn, size, created_at"

const struct field snapshot_fields[] = {
    FIELD("id", STRING, "The snapshot's id.", .flags = FIELD_READ_ONLY),
    FIELD("name", STRING, "Any label.", .max = 256, .flags = FIELD_NULLABLE | FIELD_PRINTABLE),
    FIELD("turn", ID, "The turn at whose beginning it was taken.",
          .flags = FIELD_NULLABLE | FIELD_READ_ONLY),
    FIELD("size", INT, "The bytes that it takes.", .flags = FIELD_READ_ONLY),
    FIELD("created_at", TIME, "When it was taken.", .flags = FIELD_READ_ONLY),
    FIELD_END_AS("Snapshot"),
};

static struct computer *hold(struct service *service, const json_t *conversation)
{
    return computer_hold(service, doc_text(conversation, "workspace"),
                         doc_int(conversation, "serial"));
}

/* Gives the serial of the one that must go to make room, or 0. */
static int find_room(const struct computer *computer, bool for_turn, int64_t *oldest,
                     struct error *err)
{
    AUTO_JSON json_t *row = NULL;

    if (db_row(computer->service->db, &row, err,
               "SELECT count(*) AS count, min(serial) FILTER (WHERE turn IS NOT NULL) AS oldest"
               " FROM snapshots WHERE conversation = ?",
               computer->conversation) < 0)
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

static int insert(struct db *tx, int64_t conversation, const json_t *state, const char *name,
                  const char *turn, json_t **shown, struct error *err)
{
    char id[ID_SIZE];
    int made;

    id_new(id);
    made = db_row(tx, shown, err,
                  "INSERT INTO snapshots (id, conversation, name, turn, disk, image, archive, size,"
                  " delivered, created_at) SELECT ?, serial, ?, ?, ?, ?, ?, ?, ?, ?"
                  " FROM conversations WHERE serial = ? RETURNING " SHOWN,
                  id, name, turn, doc_text(state, "disk"), doc_text(state, "image"),
                  doc_text(state, "archive"), doc_int(state, "size"), doc_int(state, "delivered"),
                  clock_wall_ms(), conversation);
    return made == 0 ? conversation_gone(err) : made;
}

static int take(struct computer *computer, const char *name, const char *turn, json_t **shown,
                struct error *err)
{
    LOCK(&computer->lock);
    AUTO_STATE struct state state = {0};
    AUTO_TX struct db *tx = NULL;
    int64_t oldest;
    int taken_before = db_row(computer->service->db, shown, err,
                              "SELECT " SHOWN " FROM snapshots WHERE conversation = ? AND turn = ?",
                              computer->conversation, turn);

    if (taken_before != 0)
        return taken_before;
    if (find_room(computer, turn != NULL, &oldest, err) < 0 ||
        state_copy(computer, NULL, &state, err) < 0 ||
        !(tx = db_begin(computer->service->db, err)) ||
        db_exec(tx, err, "DELETE FROM snapshots WHERE serial = ?", oldest) < 0 ||
        insert(tx, computer->conversation, state.doc, name, turn, shown, err) < 0)
        return -1;
    return state_keep(tx, &state, err);
}

json_t *snapshot_take(struct service *service, const json_t *conversation, const char *name,
                      const char *turn, struct error *err)
{
    AUTO(computer_release) struct computer *computer = hold(service, conversation);
    AUTO_JSON json_t *shown = NULL;

    return take(computer, name, turn, &shown, err) < 0 ? NULL : TAKE(shown);
}

json_t *snapshot_get(struct db *db, int64_t conversation, const char *id, struct error *err)
{
    json_t *shown = NULL;

    if (db_row(db, &shown, err, "SELECT " SHOWN " FROM snapshots WHERE conversation = ? AND id = ?",
               conversation, id) == 0)
        state_snapshot_not_found(id, err);
    return shown;
}

json_t *snapshot_list(struct db *db, int64_t conversation, const struct page *page,
                      struct error *err)
{
    return db_rows(db, err,
                   "SELECT " SHOWN ", serial AS cursor FROM snapshots"
                   " WHERE conversation = ? AND serial > ? ORDER BY serial LIMIT ?",
                   conversation, page->after_number, page->fetch);
}

int snapshot_delete(struct service *service, const json_t *conversation, const char *id,
                    struct error *err)
{
    AUTO(computer_release) struct computer *computer = hold(service, conversation);
    int deleted;

    /* Not while it is being copied. */
    pthread_mutex_lock(&computer->lock);
    deleted = db_exec(service->db, err, "DELETE FROM snapshots WHERE conversation = ? AND id = ?",
                      computer->conversation, id);
    pthread_mutex_unlock(&computer->lock);
    if (deleted == 0)
        return state_snapshot_not_found(id, err);
    return deleted < 0 ? -1 : garbage_collect(service, err);
}

static int roll_back(struct computer *computer, const char *id, struct error *err)
{
    LOCK(&computer->lock);
    AUTO_JSON json_t *notices = json_array();
    AUTO_STATE struct state state = {0};
    AUTO_TX struct db *tx = NULL;
    int result;

    notice_add(notices, "rolled_back",
               "The sandbox was rolled back to a snapshot. Files and packages are as they were "
               "then, but for newer attachments; programs that were running have ended.");
    if (computer_refuse_during_run(computer, err) < 0 ||
        state_copy(computer, id, &state, err) < 0 || !(tx = db_begin(computer->service->db, err)) ||
        state_adopt(tx, computer, computer->conversation, &state, notices, err) < 0)
        return -1;
    result = state_keep(tx, &state, err);
    /* After a failure the row may name either disk, and the one that it doesn't is swept up. */
    lifecycle_end(computer, result < 0);
    return result;
}

int snapshot_restore(struct service *service, const json_t *conversation, const char *id,
                     struct error *err)
{
    AUTO(computer_release) struct computer *computer = hold(service, conversation);

    return roll_back(computer, id, err);
}
