
#include "service/catalog/skill_set_choice.h"
#include "alcove/base/text.h"
#include "alcove/service/catalog/skill_set.h"
#include "alcove/service/runs/run.h"

/*
 * Skills are swapped between two runs, and swapped back if an earlier turn goes on after all. Other
 * packages take a restart, so they wait until the other turns have ended.
 */
static int must_stay(struct service *service, struct db *db, int64_t conversation, int64_t turn,
                     const int64_t sets[2], struct error *err)
{
    int64_t one;

    if (run_any_awaited(service, conversation))
        return 1;
    return db_int(db, &one, err,
                  "SELECT 1 FROM turns INDEXED BY open_turns WHERE conversation = ? AND open"
                  " AND serial <> ? AND skill_image IS NOT NULL"
                  " AND (SELECT packages FROM images WHERE serial = ?)"
                  " IS NOT (SELECT packages FROM images WHERE serial = ?) LIMIT 1",
                  conversation, turn, sets[0], sets[1]);
}

int skill_set_choice_make(struct service *service, struct db *db,
                          const struct conversation *conversation, int64_t turn,
                          const struct config *config, int64_t *set, struct error *err)
{
    int64_t serial = conversation_serial(conversation), present;
    AUTO_JSON json_t *row = NULL;
    int stays;

    *set = 0;
    if (!config || !config->serial)
        return 0;
    if (skill_set_current(db, config->serial, set, err) < 0 ||
        db_row(db, &row, err,
               "SELECT c.skill_image AS present, t.skill_image AS of_turn FROM conversations c"
               " LEFT JOIN turns t ON t.serial = ? WHERE c.serial = ?",
               turn, serial) < 0)
        return -1;
    if (!doc_get(row, "present"))
        return 0;
    present = doc_int(row, "present");
    if (doc_get(row, "of_turn"))
        *set = doc_int(row, "of_turn");
    else if (text_equal(config->skill_rollout, "new_conversations"))
        *set = present;
    if (*set == present)
        return 0;
    stays = must_stay(service, db, serial, turn, (int64_t[]){present, *set}, err);
    if (stays > 0)
        *set = present;
    return stays;
}

int skill_set_choice_record(struct db *tx, const struct conversation *conversation, int64_t turn,
                            int64_t set, struct error *err)
{
    int moved = db_exec(tx, err,
                        "UPDATE conversations SET skill_image = ?1"
                        " WHERE serial = ?2 AND skill_image IS NOT ?1",
                        set, conversation_serial(conversation));

    if (moved < 0 || !turn)
        return moved;
    return db_exec(tx, err,
                   "UPDATE turns SET skill_image = ? WHERE serial = ? AND skill_image IS NULL", set,
                   turn);
}
