#include "alcove/service/install/installation.h"

#include <string.h>

#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/service/catalog/skill.h"
#include "alcove/service/core/audit.h"
#include "alcove/service/tenancy/installer.h"
#include "alcove/skill/bundle/form.h"
#include "service/core/wakeup.h"
#include "service/install/build.h"
#include "service/lifecycle/secret_inject.h"

#define MAX_CONFIGS_AT_ONCE 100
#define MAX_ADDED_PACKAGES 100 /* for each package manager */
#define GUIDANCE_MAX 16384
#define JOINED                                                                                 \
    " FROM installations n JOIN configs c ON c.serial = n.config JOIN skills s ON s.serial = " \
    "n.skill"

static int check_requirement(json_t **value, struct error *err)
{
    const char *text = json_string_value(*value);

    if (strchr("-", text[strspn(text, " ")]))
        return error_field(err, "", "must name a package; options are not taken");
    return 0;
}

#define REQUIREMENT \
    FIELD_ITEM(STRING, .min = 1, .max = 500, .flags = FIELD_PRINTABLE, .check = check_requirement)

static const struct field package_fields[] = {
    FIELD("pip", LIST, "Python packages as pip takes them, such as `PyYAML>=6`.",
          .max = MAX_ADDED_PACKAGES, .item = REQUIREMENT, .fallback = "[]"),
    FIELD("npm", LIST, "Node packages as npm takes them, such as `marked@15`.",
          .max = MAX_ADDED_PACKAGES, .item = REQUIREMENT, .fallback = "[]"),
    FIELD("apt", LIST, "Debian packages, by name.", .max = MAX_ADDED_PACKAGES,
          .item = FIELD_ITEM(STRING, .min = 2, .max = 128, .check = form_check_debian_package),
          .fallback = "[]"),
    FIELD_END_AS("SkillPackages"),
};

static const struct field setting_fields[] = {
    FIELD("version", INT, "Of the latest attempt. A PUT takes the newest, unless it names one.",
          .min = 1),
    FIELD("packages", OBJECT,
          "What to install besides what the skill declares. A PUT that leaves it out keeps it.",
          .fields = package_fields, .flags = FIELD_STICKY),
    FIELD("installer_model", ID, "A model that reads the skill and installs what it needs.",
          .flags = FIELD_NULLABLE),
    FIELD("guidance", STRING, "What that model should know.", .max = GUIDANCE_MAX,
          .flags = FIELD_NULLABLE | FIELD_PRIVATE),
    FIELD("enabled", BOOL, "Whether agents have it. Its files and values stay either way.",
          .fallback = "true", .flags = FIELD_STICKY),
    FIELD_END,
};

const struct field installation_fields[] = {
    FIELD("name", ID, "The skill's name.", .flags = FIELD_READ_ONLY),
    FIELD("config", ID, "The configuration's id.", .flags = FIELD_READ_ONLY),
    FIELD("status", ENUM, "Of the latest attempt.",
          .choices = FIELD_CHOICES("installing", "ready", "failed"), .flags = FIELD_READ_ONLY),
    FIELD("reason", STRING, "Why it failed.", .flags = FIELD_READ_ONLY | FIELD_NULLABLE),
    FIELD_INCLUDE(setting_fields),
    FIELD("active_version", INT, "The version that serves, whatever becomes of a later attempt.",
          .flags = FIELD_READ_ONLY | FIELD_NULLABLE),
    FIELD("latest_version", INT, "The newest in the catalogue.", .flags = FIELD_READ_ONLY),
    FIELD("system_packages", LIST, "Those that the active version asked for.",
          .item = FIELD_ITEM(STRING), .fallback = "[]", .flags = FIELD_READ_ONLY),
    FIELD("size", INT, "The bytes of its folder, with its dependencies.",
          .flags = FIELD_READ_ONLY | FIELD_NULLABLE),
    FIELD("files_lost", BOOL, "The daemon no longer has what was built; install it again.",
          .flags = FIELD_READ_ONLY),
    FIELD("created_at", TIME, "When it was first installed here.", .flags = FIELD_READ_ONLY),
    FIELD("started_at", TIME, "When the latest attempt began.", .flags = FIELD_READ_ONLY),
    FIELD("ended_at", TIME, "When that ended.", .flags = FIELD_READ_ONLY | FIELD_NULLABLE),
    FIELD_END_AS("Installation"),
};

const struct field installation_many_fields[] = {
    FIELD("configs", LIST, "The configurations to install it on.", .min = 1,
          .max = MAX_CONFIGS_AT_ONCE, .item = FIELD_ITEM(ID), .flags = FIELD_REQUIRED),
    FIELD_INCLUDE(setting_fields, .flags = FIELD_OPTIONAL),
    FIELD_END_AS("InstallRequest"),
};

char *installation_id(const char *config, const char *skill)
{
    /* No skill has a "/" in its name, and so the id can be taken apart again. */
    return mem_printf("%s/%s", config, strchr(skill, '/') ? "" : skill);
}

static char *config_of(const char *id)
{
    return mem_strndup(id, (size_t)(text_last_part(id) - id - 1));
}

static bool is_lost(struct driver *driver, const json_t *row)
{
    const char *layer = doc_text(row, "layer"), *packages = doc_text(row, "packages_layer");

    return layer && (!driver->ops->has_layer(driver, layer) ||
                     (packages && json_array_size(doc_get(row, "system_packages")) &&
                      !driver->ops->has_layer(driver, packages)));
}

static int load(const struct resource_call *call, json_t **row, struct error *err)
{
    AUTO_FREE char *config = config_of(call->id);
    int found = db_row(
        call->db, row, err,
        "SELECT n.serial, n.config AS config_serial, c.id AS config, s.name, n.document, attempt,"
        " n.version, status, reason, n.created_at, started_at, ended_at, layer,"
        " m.packages AS packages_layer,"
        " i.package_names AS system_packages, (SELECT bytes FROM layers WHERE id = layer) AS size,"
        " (SELECT version FROM skill_versions WHERE serial = i.version) AS active_version,"
        " (SELECT max(version) FROM skill_versions WHERE skill = n.skill) AS latest_version" JOINED
        " LEFT JOIN images m ON m.current_of = n.config"
        " LEFT JOIN image_skills i ON i.image = m.serial AND i.installation = n.serial"
        " WHERE c.workspace = ?1 AND c.id = ?2 AND s.workspace = ?1 AND s.name = ?3",
        call->caller->workspace, config, text_last_part(call->id));

    if (found > 0)
        json_object_set_new(*row, "files_lost", json_boolean(is_lost(call->service->driver, *row)));
    return found;
}

static json_t *require(const struct resource_call *call, struct error *err)
{
    json_t *row = NULL;

    if (load(call, &row, err) == 0)
        error_fill(err, ERROR_NOT_FOUND, "installation_not_found",
                   "there is no installation \"%s\"", call->id);
    return row;
}

static int find_config(const struct resource_call *call, const char *id, int64_t *serial,
                       struct error *err)
{
    int found =
        db_int(call->db, serial, err, "SELECT serial FROM configs WHERE workspace = ? AND id = ?",
               call->caller->workspace, id);

    if (found == 0 && !text_equal(id, CONFIG_SYSTEM_DEFAULT))
        return error_set(err, ERROR_NOT_FOUND, "config_not_found", "there is no config \"%s\"", id);
    return found;
}

static json_t *list(const struct resource_call *call, struct error *err)
{
    const char *config = doc_text(call->query, "config"), *name = doc_text(call->query, "skill");
    AUTO_JSON json_t *skill = NULL;
    int64_t serial = 0;

    if (config ? find_config(call, config, &serial, err) < 0
               : !(skill = skill_load(call->db, call->caller->workspace, name, SKILL_LATEST, err)))
        return NULL;
    return db_rows(
        call->db, err,
        "SELECT c.id || '/' || name AS id, iif(?1, name, c.id) AS cursor" JOINED
        " WHERE (n.config = ?1 OR n.skill = ?2) AND cursor > ?3 ORDER BY cursor LIMIT ?4",
        serial, doc_int(skill, "skill"), call->page->after, call->page->fetch);
}

/* Gives the serial of a configuration that can take the skill. */
static int check_target(const struct resource_call *call, const char *config, int64_t *serial,
                        struct error *err)
{
    int64_t others;

    if (text_equal(config, CONFIG_SYSTEM_DEFAULT))
        return error_set(err, ERROR_FORBIDDEN, "config_read_only",
                         "skills can't be installed on the system default; add a configuration to "
                         "the workspace, and install them there");
    if (find_config(call, config, serial, err) < 0 ||
        db_int(call->db, &others, err, "SELECT count(*)" JOINED " WHERE n.config = ? AND name <> ?",
               *serial, text_last_part(call->id)) < 0)
        return -1;
    if (others >= SANDBOX_MAX_SKILLS)
        return error_set(err, ERROR_CONFLICT, "too_many_skills",
                         "a configuration may have %d skills; uninstall some from \"%s\"",
                         SANDBOX_MAX_SKILLS, config);
    return 0;
}

static int check_settings(const struct resource_call *call, const json_t *document,
                          struct error *err)
{
    const char *id = doc_text(document, "installer_model");
    AUTO_JSON json_t *model =
        id ? installer_load(call->service, call->db, call->caller->workspace, id, err) : NULL;

    if (!id && doc_text(document, "guidance") && *doc_text(document, "guidance"))
        return error_field(err, "guidance", "guidance is for a model; name an installer_model too");
    return id && !model ? -1 : 0;
}

static int begin(const struct resource_call *call, const json_t *document, struct error *err)
{
    AUTO_FREE char *config = config_of(call->id);
    AUTO_JSON json_t *skill = NULL, *kept = json_copy((json_t *)document);
    AUTO_CONFIG struct config *settings = NULL;
    AUTO_FREE char *base = NULL;
    char job[ID_SIZE];
    int64_t serial;

    if (check_target(call, config, &serial, err) < 0 ||
        config_load(call->service, call->db, call->caller->workspace,
                    (struct reference){config, serial}, &settings, err) < 0 ||
        !(skill = skill_load(call->db, call->caller->workspace, text_last_part(call->id),
                             doc_int(document, "version"), err)) ||
        check_settings(call, document, err) < 0 ||
        install_job_check_room(call->service, 1, err) < 0)
        return -1;
    id_new(job);
    base = config_base(settings);
    json_object_del(kept, "version");
    return db_exec(
        call->db, err,
        "INSERT INTO installations (config, skill, document, attempt, version, status,"
        " created_at, started_at, template) VALUES (?1, ?2, ?3, ?4, ?5, 'installing', ?6, ?6, ?7)"
        " ON CONFLICT DO UPDATE SET document = ?3, attempt = ?4, version = ?5, template = ?7,"
        " status = 'installing', reason = NULL, started_at = ?6, ended_at = NULL",
        serial, doc_int(skill, "skill"), kept, job, doc_int(skill, "version"), clock_wall_ms(),
        base);
}

static int save(const struct resource_call *call, const json_t *row, const json_t *document,
                struct error *err)
{
    static const char *const of_jobs[] = {"version", "packages", "installer_model", "guidance"};

    if (call->mode == FIELD_PUT)
        return begin(call, document, err);
    for (size_t i = 0; i < COUNT_OF(of_jobs); i++)
        if (json_object_get(call->input, of_jobs[i]))
            return error_field(err, of_jobs[i], "%s is set by a PUT, which installs it again",
                               of_jobs[i]);
    return db_exec(call->db, err, "UPDATE installations SET document = ? WHERE serial = ?",
                   document, doc_int(row, "serial"));
}

static void start(const struct resource_call *call, const json_t *row, bool whole)
{
    AUTO_JSON json_t *document =
        json_pack("{s:O, s:O, s:O}", "config", doc_get(row, "config"), "skill",
                  doc_get(row, "name"), "version", doc_get(row, "version"));
    struct install_job job = {.service = call->service,
                              .caller = *call->caller,
                              .installation = whole ? doc_int(row, "serial") : 0,
                              .config = doc_int(row, "config_serial"),
                              .document = document,
                              .work = whole ? build_skill : build_packages};

    json_object_update(document, doc_get(row, "document"));
    TEXT_COPY(job.id, whole ? doc_text(row, "attempt") : "");
    *job.caller.turn = '\0';
    install_job_start(&job);
}

static int saved(const struct resource_call *call, const json_t *row, struct error *err)
{
    (void)err;
    if (call->mode == FIELD_PUT)
        start(call, row, true);
    return 0;
}

static int uninstall(const struct resource_call *call, const json_t *row, struct error *err)
{
    return db_exec(call->db, err, "DELETE FROM installations WHERE serial = ?",
                   doc_int(row, "serial"));
}

/* Its system packages go with the next skill set, if no other skill needs them. */
static int uninstalled(const struct resource_call *call, struct error *err)
{
    AUTO_FREE char *config = config_of(call->id);
    AUTO_JSON json_t *row = NULL;
    int found = db_row(call->db, &row, err,
                       "SELECT c.serial AS config_serial, id AS config, '' AS name, 0 AS version"
                       " FROM configs c JOIN images ON current_of = c.serial"
                       " WHERE workspace = ? AND id = ? AND packages IS NOT NULL",
                       call->caller->workspace, config);

    wakeup_all(call->service, 0);
    if (found > 0)
        start(call, row, false);
    if (secret_inject_apply_all(call->service, call->caller->workspace, config, NULL, err) < 0)
        return -1;
    return found;
}

const struct resource installation_resource = {
    .name = "installation",
    .fields = installation_fields,
    .load = load,
    .list = list,
    .save = save,
    .saved = saved,
    .remove = uninstall,
    .removed = uninstalled,
};

static json_t *put(const struct resource_call *call, const char *config, const char *skill,
                   json_t *input, struct error *err)
{
    AUTO_FREE char *id = installation_id(config, skill);
    struct resource_call one = {
        .service = call->service, .db = call->db, .caller = call->caller, .id = id, .input = input};
    bool created;

    return resource_edit(&installation_resource, one, &created, err);
}

/* A mistake in the list starts none of them. */
json_t *installation_put_many(const struct resource_call *call, struct error *err)
{
    AUTO_JSON json_t *input = json_copy(call->input), *configs = json_object();
    AUTO_JSON json_t *items = json_array();
    int64_t serial;

    DOC_EACH (value, doc_get(call->input, "configs")) {
        if (check_target(call, json_string_value(value), &serial, err) < 0)
            return NULL;
        json_object_set(configs, json_string_value(value), value);
    }
    if (install_job_check_room(call->service, json_object_size(configs), err) < 0)
        return NULL;
    json_object_del(input, "configs");
    DOC_EACH_MEMBER (config, value, configs)
        if (json_array_append_new(items, put(call, config, call->id, input, err)) < 0)
            return NULL;
    return json_pack("{s:O, s:n}", "items", items, "next_cursor");
}

int installation_redo(const struct resource_call *call, int64_t config, const char *template,
                      struct error *err)
{
    AUTO_JSON json_t *rows = db_rows(
        call->db, err,
        "SELECT c.id, name, n.document, ifnull((SELECT v.version FROM images m"
        " JOIN image_skills i ON i.image = m.serial JOIN skill_versions v ON v.serial = i.version"
        " WHERE current_of = n.config AND installation = n.serial AND status = 'failed'),"
        " n.version) AS version" JOINED " WHERE n.config = ? AND n.template <> ?",
        config, template);

    DOC_EACH (row, rows) {
        AUTO_JSON json_t *shown = NULL;

        json_object_set(doc_get(row, "document"), "version", doc_get(row, "version"));
        shown =
            put(call, doc_text(row, "id"), doc_text(row, "name"), doc_get(row, "document"), err);
        if (!shown)
            return error_wrap(err, "the template was changed, but \"%s\" must be installed again",
                              doc_text(row, "name"));
    }
    return rows ? 0 : -1;
}

int installation_stop(const struct resource_call *call, struct error *err)
{
    AUTO_JSON json_t *row = require(call, err);
    AUTO_TX struct db *tx = row ? db_begin(call->db, err) : NULL;
    int stopped =
        !tx ? -1
            : db_exec(tx, err,
                      "UPDATE installations SET status = 'failed', ended_at = ?,"
                      " reason = 'it was stopped' WHERE serial = ? AND status = 'installing'",
                      clock_wall_ms(), doc_int(row, "serial"));

    if (stopped <= 0)
        return stopped;
    if (audit_change(tx, call->caller, "installation.stop", call->id, NULL, err) < 0)
        return -1;
    return db_commit(tx, DB_DURABLE, err);
}

int installation_watch(const struct resource_call *call, struct install_job **job, json_t **log,
                       struct error *err)
{
    AUTO_JSON json_t *row = require(call, err), *stored = NULL;

    if (!row)
        return -1;
    *job = install_job_find(call->service, doc_text(row, "attempt"));
    if (*job || !log)
        return 0;
    if (db_row(call->db, &stored, err,
               "SELECT text FROM installation_logs WHERE installation = ? AND attempt = ?",
               doc_int(row, "serial"), doc_text(row, "attempt")) < 0)
        return -1;
    *log = stored ? json_incref(doc_get(stored, "text")) : json_string("");
    return 0;
}
