#include "alcove/service/catalog/skill_set.h"

#include "alcove/base/text.h"
#include "alcove/service/runs/run.h"

int skill_set_current(struct db *db, int64_t config, int64_t *serial, struct error *err)
{
    *serial = 0;
    return db_int(db, serial, err, "SELECT serial FROM images WHERE current_of = ?", config);
}

json_t *skill_set_load_base(struct db *db, int64_t serial, struct error *err)
{
    json_t *set = NULL;
    int found = !serial ? 0
                        : db_row(db, &set, err,
                                 "SELECT serial, packages, package_names, template, base"
                                 " FROM images WHERE serial = ?",
                                 serial);

    return found == 0 ? json_object() : set;
}

json_t *skill_set_skills(struct db *db, const struct skill_set_view *view, struct error *err)
{
    if (!view->serial)
        return json_array();
    return db_rows(
        db, err,
        "WITH chosen AS (SELECT ifnull(document -> 'skills', '\"all\"') AS names"
        "  FROM agents WHERE workspace = ?2 AND id = ?3 AND ?4 IN (0, serial))"
        " SELECT name, layer, i.version FROM image_skills i"
        " JOIN installations n ON n.serial = installation"
        " JOIN skills s ON s.serial = n.skill"
        " WHERE image = ?1 AND ifnull(n.document ->> 'enabled', TRUE)"
        " AND (?3 IS NULL OR (SELECT names FROM chosen) = '\"all\"' OR name IN"
        "  (SELECT value FROM chosen, json_each(names) WHERE json_type(names) = 'array'))"
        " ORDER BY name",
        view->serial, view->workspace, view->agent.id, view->agent.serial);
}

json_t *skill_set_load(struct db *db, const struct skill_set_view *view, struct error *err)
{
    AUTO_JSON json_t *rows = skill_set_skills(db, view, err), *layers = json_object();
    json_t *set = rows ? skill_set_load_base(db, view->serial, err) : NULL;

    DOC_EACH (row, rows)
        json_object_set(layers, doc_text(row, "name"), doc_get(row, "layer"));
    if (set && view->serial)
        json_object_set(set, "skills", layers);
    return set;
}

struct sandbox_packages skill_set_packages(const json_t *set, const struct config *config)
{
    AUTO_FREE char *base = config_base(config);
    struct sandbox_packages packages = {0};

    if (doc_text(set, "packages") && text_equal(doc_text(set, "template"), base)) {
        TEXT_COPY(packages.layer, doc_text(set, "packages"));
        TEXT_COPY(packages.image, doc_text(set, "base"));
    }
    return packages;
}

json_t *skill_set_package_names(struct db *db, int64_t serial, int64_t but, const json_t *more,
                                struct error *err)
{
    AUTO_JSON json_t *rows = db_rows(db, err,
                                     "SELECT value FROM image_skills, json_each(package_names)"
                                     " WHERE image = ? AND installation <> ?"
                                     " UNION SELECT value FROM json_each(?) ORDER BY 1",
                                     serial, but, more);
    json_t *names = rows ? json_array() : NULL;

    DOC_EACH (row, rows)
        json_array_append(names, doc_get(row, "value"));
    return names;
}

static int add_layer(struct db *tx, const char *workspace, const struct sandbox_layer *layer,
                     struct error *err)
{
    if (!*layer->id)
        return 0;
    return db_exec(tx, err, "INSERT INTO layers VALUES (?, ?, ?)", layer->id, workspace,
                   (int64_t)layer->bytes);
}

static int add_skills(struct db *tx, const struct skill_set_change *change, int64_t old,
                      int64_t set, struct error *err)
{
    if (db_exec(tx, err,
                "INSERT INTO image_skills SELECT ?, installation, version, layer, package_names"
                " FROM image_skills WHERE image = ? AND installation <> ?",
                set, old, change->installation) < 0)
        return -1;
    if (!change->installation)
        return 0;
    return db_exec(tx, err, "INSERT INTO image_skills VALUES (?, ?, ?, ?, ?)", set,
                   change->installation, change->version, change->skill.id, change->skill_packages);
}

int skill_set_publish(struct db *tx, const struct skill_set_change *change, struct error *err)
{
    AUTO_JSON json_t *base = json_incref(change->base);
    int64_t old, set;

    if (skill_set_current(tx, change->config, &old, err) < 0 ||
        (!base && !(base = skill_set_load_base(tx, old, err))) ||
        add_layer(tx, change->workspace, &change->skill, err) < 0 ||
        add_layer(tx, change->workspace, &change->packages, err) < 0 ||
        db_exec(tx, err, "UPDATE images SET current_of = NULL WHERE serial = ?", old) < 0 ||
        db_int(tx, &set, err,
               "INSERT INTO images (current_of, packages, package_names, template, base)"
               " VALUES (?, ?, ?, ?, ?) RETURNING serial",
               change->config, doc_text(base, "packages"), doc_get(base, "package_names"),
               doc_text(base, "template"), doc_text(base, "base")) < 0)
        return -1;
    return add_skills(tx, change, old, set, err);
}

/*
 * Skills are swapped between two runs, and swapped back if an earlier turn goes on after all. Other
 * packages take a restart, so they wait until the other turns have ended.
 */
static int must_stay(struct service *service, struct db *db, int64_t conversation, int64_t turn,
                     const int64_t sets[2], struct error *err)
{
    if (run_any_awaited(service, conversation))
        return 1;
    return db_exists(db, err,
                     "SELECT 1 FROM turns INDEXED BY open_turns WHERE conversation = ? AND open"
                     " AND serial <> ? AND skill_image IS NOT NULL"
                     " AND (SELECT packages FROM images WHERE serial = ?)"
                     " IS NOT (SELECT packages FROM images WHERE serial = ?) LIMIT 1",
                     conversation, turn, sets[0], sets[1]);
}

int skill_set_choose(struct service *service, struct db *db,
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

int skill_set_record_choice(struct db *tx, const struct conversation *conversation, int64_t turn,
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
