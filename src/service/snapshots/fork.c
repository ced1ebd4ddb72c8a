/* A fork shares its parent's blobs, which stay for as long as either names them. */
#include "alcove/base/clock.h"
#include "alcove/service/core/audit.h"
#include "alcove/service/snapshots/snapshot.h"
#include "alcove/service/tenancy/conversation.h"
#include "service/snapshots/disk_copy.h"

/* From the parent ?1 to the fork ?2. An open protected turn comes along, or forking would escape
 * it. */
static const char *const inherited[] = {
    "INSERT INTO attachments SELECT ?2, name, version, blob, size, created_at FROM attachments"
    " WHERE conversation = ?1",
    "INSERT INTO artifacts (conversation, id, run, turn, name, media_type, size, blob, created_at,"
    " path) SELECT ?2, id, run, turn, name, media_type, size, blob, created_at, path FROM artifacts"
    " WHERE conversation = ?1 ORDER BY serial",
    "INSERT INTO turns (conversation, id, open, protected, max_runs, runs, created_at, used_at)"
    " SELECT ?2, id, open, protected, max_runs, runs, created_at, used_at FROM turns"
    " WHERE conversation = ?1 AND open AND protected",
    /* Its files may hold what the parent was given, and what a non-owner left. Accounts stay
       behind. */
    "INSERT INTO given_secrets (conversation, config, user, skill, name, version, document,"
    " user_removed) SELECT ?2, config, user, skill, name, version, document, user_removed"
    " FROM given_secrets WHERE conversation = ?1 ORDER BY serial",
    "UPDATE conversations SET had_guest = (SELECT had_guest FROM conversations WHERE serial = ?1)"
    " WHERE serial = ?2",
};

static int refuse_if_taken(struct db *db, const char *workspace, const char *id, struct error *err)
{
    AUTO_CONVERSATION struct conversation *row = NULL;
    int found = conversation_load(db, workspace, id, &row, err);

    if (found > 0)
        return error_set(err, ERROR_CONFLICT, "already_exists",
                         "there is a conversation \"%s\" already; fork into a new id", id);
    return found;
}

static int copy_rows(struct db *tx, const struct sandbox_slot *parent, const char *id,
                     const char *origin, int64_t *serial, struct error *err)
{
    int made;

    if (refuse_if_taken(tx, slot_workspace(parent), id, err) < 0)
        return -1;
    made = db_int(
        tx, serial, err,
        "INSERT INTO conversations (workspace, id, user, shared, run_code, protected, agent,"
        " agent_serial, config, config_serial, config_fixed, skill_image, origin, created_at)"
        " SELECT workspace, ?, user, shared, run_code, protected, agent, agent_serial,"
        " config, config_serial, config_fixed, skill_image, ?, ? FROM conversations WHERE serial = "
        "?"
        " RETURNING serial",
        id, origin, clock_wall_ms(), slot_conversation(parent));
    if (made <= 0)
        return made < 0 ? -1 : conversation_gone(err);
    for (size_t i = 0; i < COUNT_OF(inherited); i++)
        if (db_exec(tx, err, inherited[i], slot_conversation(parent), *serial) < 0)
            return -1;
    return 0;
}

int snapshot_fork(struct service *service, const struct caller *caller,
                  const struct conversation *conversation, const struct snapshot_fork *params,
                  struct error *err)
{
    const char *id = params->id, *snapshot = params->snapshot;
    AUTO_SLOT struct sandbox_slot *parent = slot_ref_of(service, conversation);
    LOCK(slot_copy_lock(parent));
    AUTO_JSON json_t *origin =
        json_pack("{s:s, s:s?}", "parent", conversation->id, "snapshot", snapshot);
    AUTO_DISK_COPY struct disk_copy copy = {.slot = parent, .snapshot = snapshot};
    int64_t serial;

    if (refuse_if_taken(service->db, caller->workspace, id, err) < 0 ||
        disk_copy_prepare(&copy, err) < 0)
        return -1;

    SLOT_LOCK(parent);
    AUTO_TX struct db *tx = NULL;

    if (disk_copy_finish(&copy, err) < 0 || !(tx = db_begin(service->db, err)) ||
        conversation_reuse_id(tx, caller, id, err) < 0 ||
        copy_rows(tx, parent, id, conversation_origin(caller), &serial, err) < 0 ||
        disk_copy_adopt(tx, &copy, serial, NULL, err) < 0 ||
        audit_change(tx, caller, "conversation.fork", id, origin, err) < 0 ||
        (params->also && params->also(params->data, tx, err) < 0))
        return -1;
    return disk_copy_keep(tx, &copy, err);
}
