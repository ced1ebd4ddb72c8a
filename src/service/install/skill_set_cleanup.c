
#include "service/install/skill_set_cleanup.h"
#include "alcove/service/runs/run.h"
#include "alcove/service/slots/slot.h"

#define OUTDATED "(SELECT serial FROM images WHERE current_of IS NULL)"
#define COLLECT_AGAIN_MS 60000

/* Those that would move at their next turn anyway, and have nothing mounted until then. */
static int release_resting(struct db *tx, struct error *err)
{
    return db_exec(tx, err,
                   "UPDATE conversations AS c SET skill_image = NULL"
                   " WHERE skill_image > 0 AND skill_image IN " OUTDATED
                   " AND NOT EXISTS (SELECT 1 FROM configs WHERE serial = c.config_serial"
                   "  AND document ->> 'skill_rollout' = 'new_conversations')"
                   " AND NOT EXISTS (SELECT 1 FROM turns WHERE conversation = c.serial AND open)"
                   " AND NOT EXISTS (SELECT 1 FROM sandboxes WHERE conversation = c.serial"
                   "  AND state IN ('running', 'paused'))");
}

int skill_set_cleanup(struct service *service, int64_t *due_at, struct error *err)
{
    AUTO_JSON json_t *held = NULL;
    AUTO_TX struct db *tx = NULL;
    int any = db_exists(service->db, err, "SELECT 1 FROM " OUTDATED " LIMIT 1");

    *due_at = any ? clock_wall_ms() + COLLECT_AGAIN_MS : CLOCK_NEVER;
    if (any <= 0)
        return any;
    /* As the writer, since that is how a run is admitted to a skill set. */
    if (!(tx = db_begin(service->db, err)))
        return -1;
    held = run_list_skill_sets(service);
    slot_list_skill_sets(service, held);
    if (release_resting(tx, err) < 0 ||
        db_exec(tx, err,
                "DELETE FROM images AS i WHERE current_of IS NULL"
                " AND serial NOT IN (SELECT value FROM json_each(?))"
                " AND NOT EXISTS (SELECT 1 FROM conversations"
                "  WHERE skill_image > 0 AND skill_image = i.serial)"
                " AND NOT EXISTS (SELECT 1 FROM turns"
                "  WHERE skill_image > 0 AND skill_image = i.serial)",
                held) < 0)
        return -1;
    return db_commit(tx, DB_FAST, err);
}
