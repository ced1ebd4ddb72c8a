#include "alcove/service/secrets/secret_required.h"

#include "alcove/base/text.h"
#include "alcove/service/catalog/skill.h"
#include "alcove/service/tenancy/config.h"
#include "service/secrets/secret_set.h"

#define INSTALLED " FROM installations n JOIN skills s ON s.serial = n.skill WHERE n.config = ?"

/* clang-format off */
const struct field secret_required_key_fields[] = {
    FIELD("name", STRING, "The variable's name."),
    FIELD("description", STRING, "What to put there.", .flags = FIELD_NULLABLE),
    FIELD("required", BOOL, "Whether the skill is stopped without it."),
    FIELD("declared", BOOL, "False if it is listed only because it was given a value."),
    FIELD("set", BOOL, "Whether a run of the skill gets a value."),
    FIELD("source", ENUM, "Which: the person's for the skill or for the configuration, the "
          "workspace's, or the one in the configuration's `env`.", .flags = FIELD_NULLABLE,
          .choices = FIELD_CHOICES("user_skill", "user_config", "workspace", "config_env")),
    FIELD("hosts", LIST, "Those that this value is bound to.", .item = FIELD_ITEM(STRING)),
    FIELD_END_AS("SkillKeyStatus"),
};
/* clang-format on */

const struct field secret_required_skill_fields[] = {
    FIELD("name", ID, "The skill's name."),
    FIELD("keys", LIST, "What it needs, and what is set.",
          .item = FIELD_ITEM(OBJECT, .fields = secret_required_key_fields)),
    FIELD("missing", LIST, "The required keys that have no value.", .item = FIELD_ITEM(STRING)),
    FIELD_END_AS("SkillKeys"),
};

struct config *secret_required_config(struct service *service, struct db *db, const char *workspace,
                                      const char *id, struct error *err)
{
    struct config *config = NULL;

    if (config_load(service, db, workspace, (struct reference){.id = id}, &config, err) == 0)
        error_fill(err, ERROR_NOT_FOUND, "config_not_found", "there is no config \"%s\"", id);
    return config;
}

/* The version that serves, or until there is one, the one that is being installed. */
json_t *secret_required_skill(struct db *db, const struct config *config, const char *name,
                              struct error *err)
{
    int64_t version = 0;
    int found = db_int(
        db, &version, err,
        "SELECT ifnull((SELECT i.version FROM images m JOIN image_skills i ON image = m.serial"
        " WHERE current_of = n.config AND installation = n.serial), (SELECT v.serial"
        " FROM skill_versions v WHERE v.skill = n.skill AND v.version = n.version))" INSTALLED
        " AND name = ?",
        config->serial, name);

    if (found == 0)
        error_fill(err, ERROR_NOT_FOUND, "installation_not_found",
                   "the skill \"%s\" is not installed on the configuration \"%s\"", name,
                   config->id);
    return found > 0 ? skill_load_serial(db, version, err) : NULL;
}

static bool has_variable(const json_t *environment, const char *name)
{
    return json_string_length(json_object_get(environment, name)) > 0;
}

json_t *secret_required_missing(const json_t *skill, const json_t *chosen,
                                const json_t *environment)
{
    json_t *missing = json_array();

    DOC_EACH (key, doc_get(skill, "keys")) {
        const char *name = doc_text(key, "name");

        if (doc_bool(key, "required") && !json_object_get(chosen, name) &&
            !has_variable(environment, name))
            json_array_append_new(missing, json_pack("{s:s, s:s?}", "name", name, "description",
                                                     doc_text(key, "description")));
    }
    return missing;
}

static const char *source_of(const json_t *item, const struct config *config, const char *name)
{
    if (!item)
        return has_variable(config->env, name) ? "config_env" : NULL;
    if (!secret_set_is_personal(item))
        return "workspace";
    return *doc_text(item, "skill") ? "user_skill" : "user_config";
}

static json_t *describe_key(const char *name, const json_t *declared, const json_t *item,
                            const struct config *config)
{
    const char *source = source_of(item, config, name);
    json_t *hosts = doc_get(item, "document.hosts");

    return json_pack("{s:s, s:s?, s:b, s:b, s:b, s:s?, s:o}", "name", name, "description",
                     doc_text(declared, "description"), "required", doc_bool(declared, "required"),
                     "declared", declared != NULL, "set", source != NULL, "source", source, "hosts",
                     hosts ? json_incref(hosts) : json_array());
}

/* The declared ones in their order, and then those that were only given a value for this skill. */
static json_t *describe_keys(const json_t *skill, const json_t *secrets,
                             const struct config *config)
{
    const char *skill_name = doc_text(skill, "name");
    AUTO_JSON json_t *chosen = secret_set_choose(secrets, skill_name), *declared = json_object();
    json_t *keys = json_array();

    DOC_EACH (entry, doc_get(skill, "keys"))
        json_object_set(declared, doc_text(entry, "name"), entry);
    DOC_EACH (entry, secrets)
        if (text_equal(doc_text(entry, "skill"), skill_name) &&
            !json_object_get(declared, doc_text(entry, "name")))
            json_object_set_new(declared, doc_text(entry, "name"), json_null());
    DOC_EACH_MEMBER (name, entry, declared)
        json_array_append_new(keys, describe_key(name, json_is_null(entry) ? NULL : entry,
                                                 json_object_get(chosen, name), config));
    return keys;
}

static json_t *describe_skill(struct db *db, const struct config *config, const json_t *secrets,
                              const char *name, struct error *err)
{
    AUTO_JSON json_t *skill = secret_required_skill(db, config, name, err);
    json_t *keys, *missing;

    if (!skill)
        return NULL;
    keys = describe_keys(skill, secrets, config);
    missing = json_array();
    DOC_EACH (key, keys)
        if (doc_bool(key, "required") && !doc_bool(key, "set"))
            json_array_append(missing, doc_get(key, "name"));
    return json_pack("{s:s, s:o, s:o}", "name", name, "keys", keys, "missing", missing);
}

static json_t *load_secrets(struct db *db, const struct secret_required_question *question,
                            struct error *err)
{
    return secret_set_load(
        db, &(struct secret_scope){question->workspace, question->config, question->user, 0}, err);
}

json_t *secret_required_list_keys(struct service *service,
                                  const struct secret_required_question *question,
                                  const char *skill, const struct page *page, struct error *err)
{
    AUTO_CONFIG struct config *config =
        secret_required_config(service, service->db, question->workspace, question->config, err);
    AUTO_JSON json_t *secrets = config ? load_secrets(service->db, question, err) : NULL;
    AUTO_JSON json_t *described =
        secrets ? describe_skill(service->db, config, secrets, skill, err) : NULL;
    json_t *rows = described ? json_array() : NULL;

    DOC_EACH_AT (i, key, doc_get(described, "keys")) {
        doc_set_int(key, "cursor", (int64_t)i + 1);
        if ((int64_t)i >= page->after_number && json_array_size(rows) < (size_t)page->fetch)
            json_array_append(rows, key);
    }
    return rows;
}

json_t *secret_required_list_skills(struct service *service,
                                    const struct secret_required_question *question,
                                    const struct page *page, struct error *err)
{
    AUTO_CONFIG struct config *config =
        secret_required_config(service, service->db, question->workspace, question->config, err);
    AUTO_JSON json_t *secrets = config ? load_secrets(service->db, question, err) : NULL;
    AUTO_JSON json_t *rows =
        !secrets ? NULL
                 : db_rows(service->db, err,
                           "SELECT name AS cursor" INSTALLED " AND name > ? ORDER BY name LIMIT ?",
                           config->serial, page->after, page->fetch);

    if (!rows)
        return NULL;
    DOC_EACH (row, rows) {
        AUTO_JSON json_t *described =
            describe_skill(service->db, config, secrets, doc_text(row, "cursor"), err);

        /* One that was uninstalled just now is left with its cursor, and dropped. */
        if (!described && err->kind != ERROR_NOT_FOUND)
            return NULL;
        json_object_update(row, described);
    }
    return TAKE(rows);
}
