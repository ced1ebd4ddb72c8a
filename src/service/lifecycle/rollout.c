#include "service/lifecycle/rollout.h"

#include <string.h>

#include "alcove/base/text.h"
#include "alcove/service/core/notice.h"
#include "alcove/service/runs/run.h"
#include "alcove/service/tenancy/resource.h"
#include "service/daemon/scheduler.h"
#include "service/lifecycle/lifecycle.h"

/*
 * Skills are swapped between two runs, and swapped back if an earlier turn goes on after all. Other
 * packages take a restart, so they wait until the other turns have ended.
 */
static int must_stay(struct service *service, struct db *db, int64_t conversation, int64_t turn,
                     const int64_t images[2], struct error *err)
{
    int64_t one;

    if (run_any_awaited(service, conversation))
        return 1;
    return db_int(db, &one, err,
                  "SELECT 1 FROM turns INDEXED BY open_turns WHERE conversation = ? AND open"
                  " AND serial <> ? AND skill_image IS NOT NULL"
                  " AND (SELECT packages FROM images WHERE serial = ?)"
                  " IS NOT (SELECT packages FROM images WHERE serial = ?) LIMIT 1",
                  conversation, turn, images[0], images[1]);
}

int rollout_choose(struct service *service, struct db *db, const json_t *conversation, int64_t turn,
                   const json_t *config, int64_t *image, struct error *err)
{
    int64_t serial = doc_int(conversation, "serial"), present;
    AUTO_JSON json_t *row = NULL;
    int stays;

    *image = 0;
    if (!doc_int(config, "serial"))
        return 0;
    if (skill_set_current(db, doc_int(config, "serial"), image, err) < 0 ||
        db_row(db, &row, err,
               "SELECT c.skill_image AS present, t.skill_image AS of_turn FROM conversations c"
               " LEFT JOIN turns t ON t.serial = ? WHERE c.serial = ?",
               turn, serial) < 0)
        return -1;
    if (!doc_get(row, "present"))
        return 0;
    present = doc_int(row, "present");
    if (doc_get(row, "of_turn"))
        *image = doc_int(row, "of_turn");
    else if (text_equal(doc_text(config, "skill_rollout"), "new_conversations"))
        *image = present;
    if (*image == present)
        return 0;
    stays = must_stay(service, db, serial, turn, (int64_t[]){present, *image}, err);
    if (stays > 0)
        *image = present;
    return stays;
}

int rollout_record(struct db *tx, const json_t *conversation, int64_t turn, int64_t image,
                   struct error *err)
{
    int moved = db_exec(tx, err,
                        "UPDATE conversations SET skill_image = ?1"
                        " WHERE serial = ?2 AND skill_image IS NOT ?1",
                        image, doc_int(conversation, "serial"));

    if (moved < 0 || !turn)
        return moved;
    return db_exec(tx, err,
                   "UPDATE turns SET skill_image = ? WHERE serial = ? AND skill_image IS NULL",
                   image, turn);
}

/* One that gets a sandbox before any run, for its files or a terminal, is open from then on. */
static int load_pinned(struct db *db, int64_t conversation, json_t **row, struct error *err)
{
    AUTO_JSON json_t *found = NULL;

    if (db_row(db, &found, err,
               "SELECT agent, agent_serial, skill_image FROM conversations WHERE serial = ?",
               conversation) < 0)
        return -1;
    if (doc_get(found, "skill_image")) {
        *row = TAKE(found);
        return 1;
    }
    return db_row(db, row, err,
                  "UPDATE conversations SET skill_image = coalesce(skill_image,"
                  " (SELECT serial FROM images WHERE current_of = config_serial), 0)"
                  " WHERE serial = ? RETURNING agent, agent_serial, skill_image",
                  conversation);
}

json_t *rollout_wanted(struct sandbox_slot *slot, const json_t *config, struct error *err)
{
    struct db *db = slot->service->db;
    AUTO_JSON json_t *row = NULL;

    if (doc_get(config, "image"))
        return json_incref(doc_get(config, "image"));
    if (slot->conversation && doc_int(config, "serial") &&
        load_pinned(db, slot->conversation, &row, err) < 0)
        return NULL;
    return skill_set_load(
        db,
        &(struct skill_set_view){slot->workspace,
                                 doc_int(row, "skill_image"),
                                 {doc_text(row, "agent"), doc_int(row, "agent_serial")}},
        err);
}

static int stop_for_packages(struct sandbox_slot *slot, struct error *err)
{
    AUTO_JSON json_t *notices = json_array();

    notice_add(notices, "new_image",
               "The sandbox was started again with the system packages that its skills need now. "
               "/workspace is kept; programs that were running have ended.");
    return lifecycle_stop(slot, err) < 0 ? -1 : slot_add_notices(slot, notices, err);
}

int rollout_reconcile(struct sandbox_slot *slot, const json_t *config, struct error *err)
{
    AUTO_JSON json_t *image = rollout_wanted(slot, config, err);
    json_t *old = slot->image;

    if (!image ||
        (slot->sandbox && !text_equal(doc_text(old, "packages"), doc_text(image, "packages")) &&
         stop_for_packages(slot, err) < 0))
        return -1;
    pthread_mutex_lock(&slot->service->slots->lock);
    slot->image = json_incref(image);
    pthread_mutex_unlock(&slot->service->slots->lock);
    if (doc_int(old, "serial") && doc_int(old, "serial") != doc_int(image, "serial"))
        wakeup_all(slot->service, 0); /* it may have been the last to use that */
    json_decref(old);
    return 0;
}

int rollout_show(struct sandbox_slot *slot, json_t *notices, struct error *err)
{
    struct sandbox *sandbox = slot->sandbox;
    AUTO_JSON json_t *skills = json_incref(doc_get(slot->image, "skills"));
    char tag[RESOURCE_TAG_SIZE];
    int lost;

    if (!skills && !*sandbox->skills_shown)
        return 0;
    skills = skills ? skills : json_object();
    resource_tag(skills, tag);
    if (strncmp(sandbox->skills_shown, tag + 1, ID_LENGTH) == 0)
        return 0;
    /* A failure may leave none at all, so the next call must not take them for shown. */
    TEXT_COPY(sandbox->skills_shown, "?");
    lost = sandbox->ops->show_skills(sandbox, skills, err);
    /* A full disk must not keep out the run that would make room. */
    if (lost < 0 && err->kind == ERROR_NO_SPACE) {
        notice_add(notices, "skills_lost",
                   "The disk has no room for the folder " SANDBOX_SKILLS
                   ". Delete files, and the next run will have the skills.");
        return 0;
    }
    if (lost < 0)
        return error_wrap(err, "mount the skills");
    TEXT_COPY(sandbox->skills_shown, tag + 1);
    if (lost)
        notice_add(notices, "skills_lost",
                   "The files of %d skills are lost, so they are not in " SANDBOX_SKILLS
                   ". An administrator can install them again.",
                   lost);
    return 0;
}
