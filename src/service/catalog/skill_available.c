#include "alcove/service/catalog/skill_available.h"

#include "alcove/base/text.h"
#include "alcove/service/catalog/skill.h"
#include "alcove/skill/metadata/keys.h"
#include "alcove/skill/metadata/skill_text.h"

const struct field skill_available_fields[] = {
    FIELD("name", ID, "Its name in runs and in mentions."),
    FIELD("title", STRING, "Its name as its author wrote it."),
    FIELD("description", STRING, "What it does, and when to use it."),
    FIELD("version", INT, "The version in use here."),
    FIELD("path", STRING, "Its folder in the sandbox."),
    FIELD_END_AS("UsableSkill"),
};

const struct field skill_available_whole_fields[] = {
    FIELD_INCLUDE(skill_available_fields),
    FIELD("instructions", STRING, "SKILL.md without its front matter.", .max = 1 << 24),
    FIELD("scripts", LIST, "What a run's `script` can name.", .max = 20000,
          .item = FIELD_ITEM(OBJECT, .fields = skill_script_fields)),
    FIELD("keys", LIST, "The variables that it needs.",
          .item = FIELD_ITEM(OBJECT, .fields = keys_fields)),
    FIELD_END_AS("SkillInstructions"),
};

/* The turn that a run would be charged to now, if that is open. */
static int find_turn(struct db *db, const struct caller *caller,
                     const struct conversation *conversation, int64_t *turn, struct error *err)
{
    return db_int(db, turn, err,
                  "SELECT serial FROM turns INDEXED BY open_turns WHERE conversation = ?1 AND open"
                  " AND ?2 IN ('', id) ORDER BY used_at DESC, serial DESC LIMIT 1",
                  conversation_serial(conversation), caller->turn);
}

int skill_available_view(struct service *service, const struct caller *caller,
                         const struct conversation *conversation, const char *agent,
                         struct skill_set_view *view, struct error *err)
{
    struct run_permission_question question = {.agent.id = agent};
    AUTO_RUN_PERMISSION struct run_permission permission = {0};
    int64_t turn = 0;

    if (conversation)
        question = conversation_question(conversation);
    question.ignore_switches = true;
    *view = (struct skill_set_view){.workspace = caller->workspace, .agent = question.agent};
    if (run_permission_ask(service, service->db, caller, &question, &permission, err) < 0 ||
        find_turn(service->db, caller, conversation, &turn, err) < 0)
        return -1;
    if (agent && !permission.agent_serial)
        return error_set(err, ERROR_NOT_FOUND, "agent_not_found", "there is no agent \"%s\"",
                         agent);
    return skill_set_choose(service, service->db, conversation, turn, permission.config,
                            &view->serial, err);
}

static json_t *load(struct db *db, const json_t *row, struct error *err)
{
    json_t *skill = skill_load_serial(db, doc_int(row, "version"), err);

    json_object_set(skill, "layer", doc_get(row, "layer"));
    json_object_set_new(skill, "path", json_sprintf(SANDBOX_SKILLS "/%s", doc_text(row, "name")));
    return skill;
}

json_t *skill_available_list(struct db *db, const struct skill_set_view *view, const char *search,
                             const struct page *page, struct error *err)
{
    AUTO_JSON json_t *rows = skill_set_skills(db, view, err);
    AUTO_FREE char *part = skill_text_to_name(search ? search : "");

    if (!rows)
        return NULL;
    return db_rows(db, err,
                   "SELECT name, title, description, version, '" SANDBOX_SKILLS
                   "/' || name AS path,"
                   " name AS cursor FROM skill_versions v JOIN skills s ON s.serial = v.skill"
                   " WHERE v.serial IN (SELECT value ->> 'version' FROM json_each(?))"
                   " AND instr(name, ?) AND name > ? ORDER BY name LIMIT ?",
                   rows, part, page ? page->after : "", page ? page->fetch : -1);
}

static const json_t *find_row(const json_t *rows, const char *name)
{
    DOC_EACH (row, rows)
        if (text_equal(doc_text(row, "name"), name))
            return row;
    return NULL;
}

json_t *skill_available_find(struct db *db, const struct skill_set_view *view, const char *name,
                             struct error *err)
{
    AUTO_JSON json_t *rows = skill_set_skills(db, view, err), *all = NULL;
    AUTO_FREE char *plain = skill_text_to_name(name);
    const json_t *row = find_row(rows, plain);

    if (!rows || (!row && !(all = skill_available_list(db, view, NULL, NULL, err))))
        return NULL;
    /* A name that differs from the title was made of the folder's, or was cut. */
    DOC_EACH (skill, all) {
        AUTO_FREE char *title = skill_text_to_name(doc_text(skill, "title"));

        if (!row && *plain && text_equal(title, plain))
            row = find_row(rows, doc_text(skill, "name"));
    }
    if (row)
        return load(db, row, err);
    return error_null(error_set(
        err, ERROR_NOT_FOUND, "skill_not_available",
        "there is no skill \"%s\" here; it must be ready and enabled on the configuration, "
        "be one of the agent's, and have been rolled out to the conversation",
        name));
}

json_t *skill_available_read(struct db *db, const struct skill_set_view *view, const char *name,
                             struct error *err)
{
    AUTO_JSON json_t *skill = skill_available_find(db, view, name, err);
    AUTO_FREE char *text = skill ? skill_instructions(db, doc_int(skill, "serial"), err) : NULL;

    if (!text)
        return NULL;
    doc_set_text(skill, "instructions", text);
    return field_show(skill_available_whole_fields, skill, FIELD_VIEW_PUBLIC);
}
