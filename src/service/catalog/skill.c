#include "alcove/service/catalog/skill.h"

#include "alcove/base/mem.h"
#include "alcove/skill/metadata/keys.h"
#include "alcove/skill/metadata/script.h"
#include "service/core/wakeup.h"

#define SELECT_VERSION                                                                         \
    "SELECT v.serial, skill, name, document, version, hash, blob, size, file_count, source,"   \
    " title, description, keys, suggested_keys, scripts, warnings, front_matter, v.created_at" \
    " FROM skills s JOIN skill_versions v ON v.skill = s.serial"

const struct field skill_script_fields[] = {
    FIELD("path", STRING, "From the skill's folder."),
    FIELD("language", ENUM, "Null for one that only its first line knows how to run.",
          .choices = language_names, .flags = FIELD_NULLABLE),
    FIELD("description", STRING, "What it does.", .flags = FIELD_NULLABLE),
    FIELD("arguments", LIST, "What it takes.",
          .item = FIELD_ITEM(OBJECT, .fields = script_argument_fields), .fallback = "[]"),
    FIELD_END_AS("SkillScript"),
};

static const struct field warning_fields[] = {
    FIELD("code", STRING, "The kind of oddity."),
    FIELD("detail", STRING, "What was found, and what was made of it."),
    FIELD_END_AS("SkillWarning"),
};

const struct field skill_version_fields[] = {
    FIELD("version", INT, "Counted from 1."),
    FIELD("hash", STRING, "A SHA-256 of its files."),
    FIELD("source", STRING, "`upload`, `form`, or the link without its login and query."),
    FIELD("file_count", INT, "How many files it has."),
    FIELD("size", INT, "Their bytes in all."),
    FIELD("created_at", TIME, "When this version was added."),
    FIELD_END_AS("SkillVersion"),
};

const struct field skill_fields[] = {
    FIELD("name", ID, "Its name in routes, in mentions and in /workspace/skills.",
          .flags = FIELD_READ_ONLY),
    FIELD("title", STRING, "Its name as its author wrote it.", .flags = FIELD_READ_ONLY),
    FIELD("description", STRING, "What it does, and when to use it.", .flags = FIELD_READ_ONLY),
    FIELD_INCLUDE(skill_version_fields, .flags = FIELD_READ_ONLY),
    FIELD("keys", LIST,
          "The variables that it needs. Those that are set here add to the declared ones, or "
          "replace them by name, in every version.",
          .max = KEYS_MAX, .item = FIELD_ITEM(OBJECT, .fields = keys_fields),
          .check = keys_check_list, .fallback = "[]"),
    FIELD("suggested_keys", LIST, "Other variables that its scripts read.",
          .item = FIELD_ITEM(OBJECT, .fields = keys_fields), .flags = FIELD_READ_ONLY),
    FIELD("scripts", LIST, "The files that can be run.",
          .item = FIELD_ITEM(OBJECT, .fields = skill_script_fields), .flags = FIELD_READ_ONLY),
    FIELD("warnings", LIST, "Where it departs from the specification, or was mended.",
          .item = FIELD_ITEM(OBJECT, .fields = warning_fields), .flags = FIELD_READ_ONLY),
    FIELD_END_AS("Skill"),
};

static json_t *add_administrators_keys(json_t *row)
{
    json_t *keys = keys_merge(doc_get(row, "keys"), doc_get(row, "document.keys"));

    keys_remove_known(doc_get(row, "suggested_keys"), keys);
    json_object_set_new(row, "keys", keys);
    return row;
}

static int find(struct db *db, const char *workspace, const char *name, int64_t version,
                json_t **row, struct error *err)
{
    int found = db_row(db, row, err,
                       SELECT_VERSION " WHERE s.workspace = ?1 AND name = ?2 AND ?3 IN (0, version)"
                                      " ORDER BY version DESC LIMIT 1",
                       workspace, name, version);

    if (found > 0)
        add_administrators_keys(*row);
    return found;
}

json_t *skill_load(struct db *db, const char *workspace, const char *name, int64_t version,
                   struct error *err)
{
    json_t *row = NULL;

    if (find(db, workspace, name, version, &row, err) != 0)
        return row;
    if (version)
        error_fill(err, ERROR_NOT_FOUND, "skill_not_found",
                   "there is no version %lld of a skill \"%s\"", (long long)version, name);
    else
        error_fill(err, ERROR_NOT_FOUND, "skill_not_found", "there is no skill \"%s\"", name);
    return NULL;
}

static json_t *load_row(struct db *db, const char *sql, int64_t serial, struct error *err)
{
    json_t *row = NULL;

    if (db_row(db, &row, err, sql, serial) == 0)
        error_fill(err, ERROR_NOT_FOUND, "skill_not_found", "the skill has left the catalogue");
    return row;
}

json_t *skill_load_serial(struct db *db, int64_t serial, struct error *err)
{
    json_t *row = load_row(db, SELECT_VERSION " WHERE v.serial = ?", serial, err);

    return row ? add_administrators_keys(row) : NULL;
}

char *skill_instructions(struct db *db, int64_t serial, struct error *err)
{
    AUTO_JSON json_t *row =
        load_row(db, "SELECT instructions FROM skill_versions WHERE serial = ?", serial, err);

    return mem_strdup(doc_text(row, "instructions"));
}

json_t *skill_list_versions(struct db *db, int64_t skill, const struct page *page,
                            struct error *err)
{
    return db_rows(db, err,
                   "SELECT version, hash, source, file_count, size, created_at, version AS cursor"
                   " FROM skill_versions WHERE skill = ? AND version < ?"
                   " ORDER BY version DESC LIMIT ?",
                   skill, page->before_number, page->fetch);
}

static int load_skill(const struct resource_call *call, json_t **row, struct error *err)
{
    int found = find(call->db, call->caller->workspace, call->id, doc_int(call->query, "version"),
                     row, err);

    /* Or the administrator's keys would be shown in place of all of them. */
    if (found > 0)
        json_object_del(*row, "document");
    return found;
}

static int save_skill(const struct resource_call *call, const json_t *row, const json_t *document,
                      struct error *err)
{
    if (!json_object_get(call->input, "keys"))
        return 0;
    return db_exec(call->db, err, "UPDATE skills SET document = ? WHERE serial = ?", document,
                   doc_int(row, "skill"));
}

static int refuse_if_installed(const struct resource_call *call, int64_t skill, struct error *err)
{
    AUTO_JSON json_t *row = NULL;

    if (db_row(call->db, &row, err,
               "SELECT count(*) AS count, json_group_array(id) AS ids FROM"
               " (SELECT c.id FROM installations n JOIN configs c ON c.serial = n.config"
               " WHERE n.skill = ? ORDER BY c.id)",
               skill) < 0)
        return -1;
    if (doc_int(row, "count") == 0)
        return 0;
    json_object_set_new(call->problem, "configs", json_loads(doc_text(row, "ids"), 0, NULL));
    return error_set(err, ERROR_CONFLICT, "skill_in_use",
                     "the skill is installed; uninstall it from these configurations first: %s",
                     doc_text(row, "ids"));
}

static int remove_skill(const struct resource_call *call, const json_t *row, struct error *err)
{
    if (refuse_if_installed(call, doc_int(row, "skill"), err) < 0)
        return -1;
    return db_exec(call->db, err, "DELETE FROM skills WHERE serial = ?", doc_int(row, "skill"));
}

static int collect_bundles(const struct resource_call *call, struct error *err)
{
    (void)err;
    wakeup_all(call->service, 0);
    return 0;
}

const struct resource skill_resource = {
    .name = "skill",
    .fields = skill_fields,
    .load = load_skill,
    .list_sql = "SELECT name AS id, name AS cursor FROM skills WHERE workspace = ? AND name > ?"
                " ORDER BY name LIMIT ?",
    .save = save_skill,
    .remove = remove_skill,
    .removed = collect_bundles,
};
