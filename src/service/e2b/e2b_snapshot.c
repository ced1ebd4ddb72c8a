#include "alcove/service/e2b/e2b_snapshot.h"

#include "alcove/service/lifecycle/conversation_admin.h"
#include "alcove/service/snapshots/snapshot.h"

#define ROWS                                                                             \
    "SELECT c.*, m.name FROM moulds m JOIN conversations c ON c.serial = m.conversation" \
    " WHERE c.workspace = ?1"

struct snapshot_params {
    const struct e2b_sandbox *e2b;
    const char *id, *name;
};

/* The fork's disk becomes its snapshot, which does not expire. */
static int insert(void *data, struct db *tx, struct error *err)
{
    const struct snapshot_params *params = data;
    int64_t serial = 0;

    if (db_int(tx, &serial, err,
               "INSERT INTO moulds SELECT serial, ?, ? FROM conversations"
               " WHERE workspace = ? AND id = ? RETURNING conversation",
               params->name, params->e2b->conversation.id, params->e2b->conversation.workspace,
               params->id) < 0 ||
        db_exec(tx, err,
                "INSERT INTO snapshots (id, conversation, name, disk, image, archive, size,"
                " delivered, created_at) SELECT ?, conversation, ?, disk, image, archive,"
                " disk_bytes + archive_bytes, delivered, ? FROM sandboxes WHERE conversation = ?",
                params->id, params->name, clock_wall_ms(), serial) < 0)
        return -1;
    return sandbox_row_drop_files(tx, serial, err);
}

int e2b_snapshot_take(struct service *service, const struct caller *caller,
                      const struct e2b_sandbox *e2b, const char *name, char id[ID_SIZE],
                      struct error *err)
{
    struct snapshot_params params = {e2b, id, name};

    id_new(id);
    return snapshot_fork(service, caller, &e2b->conversation,
                         &(struct snapshot_fork){id, NULL, insert, &params}, err);
}

struct conversation *e2b_snapshot_find(struct db *db, const struct caller *caller, const char *id,
                                       struct error *err)
{
    AUTO_CONVERSATION struct conversation *snapshot = NULL;
    json_t *row = NULL;
    int found = db_row(db, &row, err, ROWS " AND c.id = ?2", caller->workspace, id);

    if (found == 0)
        found = db_row(db, &row, err,
                       ROWS " AND m.name = ?2 AND (c.user = ?3 OR c.user IS NULL)"
                            " ORDER BY c.user IS NULL, c.serial DESC LIMIT 1",
                       caller->workspace, id, caller->user);
    found = conversation_from_row(found, row, &snapshot, err);
    if (found > 0 && conversation_check_access(caller, snapshot, CONVERSATION_MANAGE, err) == 0)
        return TAKE(snapshot);
    if (found >= 0)
        error_fill(err, ERROR_NOT_FOUND, "template_not_found",
                   "the template \"%s\" was not found: it must be a configuration or a snapshot",
                   id);
    return NULL;
}

json_t *e2b_snapshot_list(struct db *db, const struct caller *caller, const char *source,
                          const char *name, int64_t after, int most, struct error *err)
{
    bool own = *caller->user || conversation_is_personal(caller);

    return db_rows(db, err,
                   ROWS " AND (?2 IS NULL OR c.user = ?2) AND (?3 IS NULL OR m.source = ?3)"
                        " AND (?4 IS NULL OR ?4 IN (m.name, c.id)) AND (?5 = 0 OR c.serial < ?5)"
                        " AND (?7 IS NULL OR c.origin <> 'person' OR c.user = ?7)"
                        " ORDER BY c.serial DESC LIMIT ?6",
                   caller->workspace, own ? caller->user : NULL, source, name, after, most,
                   conversation_named_owner(caller));
}

int e2b_snapshot_delete(struct service *service, const struct caller *caller, const char *id,
                        struct error *err)
{
    AUTO_CONVERSATION struct conversation *row = e2b_snapshot_find(service->db, caller, id, err);
    struct resource_call call = {
        .service = service, .db = service->db, .caller = caller, .id = row ? row->id : NULL};

    return row ? resource_delete(&conversation_resource, call, err) : -1;
}
