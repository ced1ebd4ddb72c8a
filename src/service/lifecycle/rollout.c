#include "service/lifecycle/rollout.h"

#include <string.h>

#include "alcove/base/text.h"
#include "alcove/service/core/notice.h"
#include "service/core/wakeup.h"
#include "service/lifecycle/lifecycle.h"

#define NEW_PACKAGES                                                                    \
    "The sandbox was started again with the system packages that its skills need now. " \
    "/workspace is kept; programs that were running have ended."

/* One that gets a sandbox before any run, for its files or a terminal, is open from then on. */
static int load_pinned(struct db *db, int64_t conversation, json_t **row, struct error *err)
{
    if (db_row(db, row, err,
               "SELECT agent, agent_serial, skill_image FROM conversations WHERE serial = ?",
               conversation) < 0)
        return -1;
    if (doc_get(*row, "skill_image"))
        return 1;
    json_decref(TAKE(*row));
    return db_row(db, row, err,
                  "UPDATE conversations SET skill_image = coalesce(skill_image,"
                  " (SELECT serial FROM images WHERE current_of = config_serial), 0)"
                  " WHERE serial = ? RETURNING agent, agent_serial, skill_image",
                  conversation);
}

json_t *rollout_wanted(struct sandbox_slot *slot, const struct config *config, struct error *err)
{

    AUTO_JSON json_t *row = NULL;

    if (config->skill_set)
        return json_incref(config->skill_set);
    if (slot_conversation(slot) && config->serial &&
        load_pinned(slot_db(slot), slot_conversation(slot), &row, err) < 0)
        return NULL;
    return skill_set_load(
        slot_db(slot),
        &(struct skill_set_view){slot_workspace(slot),
                                 doc_int(row, "skill_image"),
                                 {doc_text(row, "agent"), doc_int(row, "agent_serial")}},
        err);
}

int rollout_reconcile(struct sandbox_slot *slot, const struct config *config, struct error *err)
{
    AUTO_JSON json_t *set = rollout_wanted(slot, config, err);
    AUTO_JSON json_t *old = json_incref(slot_skill_set(slot));

    if (!set)
        return -1;
    if (slot_sandbox(slot) && !text_equal(doc_text(old, "packages"), doc_text(set, "packages")) &&
        (lifecycle_stop(slot, err) < 0 ||
         slot_add_notice(slot, "new_image", NEW_PACKAGES, err) < 0))
        return -1;
    slot_set_skill_set(slot, set);
    if (doc_int(old, "serial") && doc_int(old, "serial") != doc_int(set, "serial"))
        wakeup_all(slot_service(slot), 0); /* it may have been the last to use that */

    return 0;
}

int rollout_show(struct sandbox_slot *slot, json_t *notices, struct error *err)
{
    struct sandbox *sandbox = slot_sandbox(slot);
    AUTO_JSON json_t *skills = json_incref(doc_get(slot_skill_set(slot), "skills"));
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
