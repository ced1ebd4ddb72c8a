#include "service/install/build.h"

#include "alcove/base/log.h"
#include "alcove/base/text.h"
#include "alcove/service/catalog/skill.h"

#define MAX_PACKAGES 500 /* that one skill asks for by name */

static void drop_layer(struct service *service, const struct sandbox_layer *layer)
{
    struct error err;

    if (*layer->id && service->driver->ops->delete_layer(service->driver, layer->id, &err) < 0)
        log_warn("delete an unused layer: %s", err.detail);
}

static void build_release(struct build *build)
{
    build_sandbox_close(&build->sandbox);
    drop_layer(build->job->service, &build->change.skill);
    drop_layer(build->job->service, &build->change.packages);
    json_decref(build->change.skill_packages);
    json_decref(build->change.base);
    json_decref(build->mirrors);
    json_decref(build->skill);
    config_unref(build->config);
}
#define AUTO_BUILD __attribute__((cleanup(build_release)))

static int load_config(struct build *build, struct error *err)
{
    const struct install_job *job = build->job;
    struct reference which = {doc_text(job->document, "config"), job->config};
    int found = config_load(job->service, job->service->db, job->caller.workspace, which,
                            &build->config, err);

    build->change.workspace = job->caller.workspace;
    build->change.config = job->config;
    return found ? found
                 : error_set(err, ERROR_GONE, "config_not_found", "the configuration was deleted");
}

static int open_sandbox(struct build *build, struct build_sandbox_params params, struct error *err)
{
    build_sandbox_close(&build->sandbox);
    params.config = build->config;
    return build_sandbox_open(build->job, &params, &build->sandbox, err);
}

static json_t *ask_about_skill(struct build *build, const char *step, struct error *err)
{
    AUTO_JSON json_t *input = json_pack(
        "{s:O?, s:O?, s:b}", "metadata", doc_get(build->skill, "front_matter.metadata"), "packages",
        doc_get(build->job->document, "packages"), "in_environment", build->has_environment);

    return build_sandbox_step(&build->sandbox, step, input, err);
}

int build_verify(struct build *build, struct error *err)
{
    install_job_log(build->job, "Checking its dependencies and imports");
    AUTO_JSON json_t *answer = ask_about_skill(build, "check", err);

    return answer ? 0 : -1;
}

static int find_mirrors(struct build *build, struct error *err)
{
    AUTO_JSON json_t *answer = NULL;

    if (build->mirrors)
        return 0;
    if (open_sandbox(build, (struct build_sandbox_params){0}, err) < 0 ||
        !(answer = build_sandbox_step(&build->sandbox, "mirrors", NULL, err)))
        return error_wrap(err, "find the template's mirrors");
    build->mirrors = json_array();
    json_array_extend(build->mirrors, doc_get(answer, "mirrors"));
    return 0;
}

static bool names_packages(const struct build *build)
{
    DOC_EACH_MEMBER (manager, names, doc_get(build->job->document, "packages"))
        if (json_array_size(names) > 0)
            return true;
    return false;
}

/* Gives 1 if there is anything to install. Otherwise the skill is done. */
static int survey(struct build *build, struct error *err)
{
    AUTO_JSON json_t *answer = NULL;

    if (install_job_enter(build->job, INSTALL_JOB_SURVEY, err) < 0 ||
        open_sandbox(build, (struct build_sandbox_params){.skill = build->skill}, err) < 0)
        return -1;
    answer = ask_about_skill(build, "survey", err);
    if (!answer && (!text_equal(err->code, BUILD_SANDBOX_NO_PYTHON) || names_packages(build)))
        return -1;
    if (doc_bool(answer, "has_dependencies")) {
        build_sandbox_close(&build->sandbox);
        return 1;
    }
    install_job_log(build->job, answer ? "It declares no dependencies"
                                       : "The template has no python3, so nothing is installed or "
                                         "checked");
    if (answer && build_verify(build, err) < 0)
        return -1;
    return build_sandbox_save(&build->sandbox, &build->change.skill, err);
}

/* With a model, what fails here is only the first thing that it is told. */
static int install(struct build *build, struct error *err)
{
    AUTO_JSON json_t *answer = NULL;
    struct error failure;

    install_job_log(build->job, "Installing what it declares");
    answer = ask_about_skill(build, "install", err);
    if (!doc_get(build->job->document, "installer_model"))
        return answer ? 0 : -1;
    if (answer && build_verify(build, err) == 0)
        return installer_loop_run(build, NULL, err);
    failure = *err;
    return text_equal(err->code, BUILD_SANDBOX_FAILED)
               ? installer_loop_run(build, failure.detail, err)
               : -1;
}

/* The sandbox's word is taken only for names, which go to apt in another sandbox. */
static int note_packages(struct build *build, const json_t *before, struct error *err)
{
    AUTO_JSON json_t *after = build_sandbox_step(&build->sandbox, "chosen", NULL, err);

    DOC_EACH (name, doc_get(after, "packages"))
        if (!doc_contains(doc_get(before, "packages"), json_string_value(name)))
            json_array_append(build->change.skill_packages, (json_t *)name);
    if (json_array_size(build->change.skill_packages) > MAX_PACKAGES)
        return error_set(err, ERROR_TOO_LARGE, "too_large",
                         "a skill may ask for at most %d system packages", MAX_PACKAGES);
    return after ? 0 : -1;
}

static int build_folder(struct build *build, struct error *err)
{
    AUTO_JSON json_t *before = NULL;

    if (install_job_enter(build->job, INSTALL_JOB_BUILD, err) < 0 || find_mirrors(build, err) < 0 ||
        open_sandbox(
            build, (struct build_sandbox_params){.mirrors = build->mirrors, .skill = build->skill},
            err) < 0 ||
        !(before = build_sandbox_step(&build->sandbox, "prepare", NULL, err)))
        return -1;
    build->has_environment = true;
    TEXT_COPY(build->base, build->sandbox.lease.sandbox->image);
    if (install(build, err) < 0 || note_packages(build, before, err) < 0)
        return -1;
    return build_sandbox_save(&build->sandbox, &build->change.skill, err);
}

/* As a whole and on the bare template, since package databases don't merge. */
static int build_layer(struct build *build, json_t *names, struct error *err)
{
    AUTO_JSON json_t *input = json_pack("{s:O}", "packages", names), *answer = NULL;
    AUTO_FREE char *template = config_base(build->config);

    install_job_log(build->job, "Building the system packages of all the skills");
    if (find_mirrors(build, err) < 0 ||
        open_sandbox(build, (struct build_sandbox_params){.mirrors = build->mirrors}, err) < 0)
        return -1;
    answer = build_sandbox_step(&build->sandbox, "packages", input, err);
    if (!answer)
        return -1;
    TEXT_COPY(build->base, build->sandbox.lease.sandbox->image);
    if (build_sandbox_save(&build->sandbox, &build->change.packages, err) < 0)
        return -1;
    build->change.base =
        json_pack("{s:s, s:O, s:s, s:s}", "packages", build->change.packages.id, "package_names",
                  names, "template", template, "base", build->base);
    return 0;
}

static json_t *load_current(const struct build *build, struct error *err)
{
    struct db *db = build->job->service->db;
    int64_t serial;

    if (skill_set_current(db, build->change.config, &serial, err) < 0)
        return NULL;
    return skill_set_load_base(db, serial, err);
}

static bool still_serves(const struct build *build, const json_t *skill_set, const json_t *names)
{
    struct driver *driver = build->job->service->driver;
    struct sandbox_packages packages = skill_set_packages(skill_set, build->config);

    return json_equal(names, doc_get(skill_set, "package_names")) &&
           driver->ops->has_layer(driver, packages.layer) &&
           (!*build->base || text_equal(build->base, packages.image));
}

/* It stays in this stage until the skill set is published, so that no other undoes the change. */
static int update_packages(struct build *build, struct error *err)
{
    const struct skill_set_change *change = &build->change;
    AUTO_JSON json_t *skill_set = NULL, *names = NULL;

    if (install_job_enter(build->job, INSTALL_JOB_PACKAGES, err) < 0 ||
        !(skill_set = load_current(build, err)) ||
        !(names = skill_set_package_names(build->job->service->db, doc_int(skill_set, "serial"),
                                          change->installation, change->skill_packages, err)))
        return -1;
    if (json_array_size(names) > 0)
        return still_serves(build, skill_set, names) ? 0 : build_layer(build, names, err);
    if (doc_get(skill_set, "packages"))
        build->change.base = json_object();
    return 0;
}

/* Whether this version asks for system packages, or the one in use did. */
static int concerns_packages(const struct build *build, struct error *err)
{
    if (json_array_size(build->change.skill_packages) > 0)
        return 1;
    return db_exists(build->job->service->db, err,
                     "SELECT 1 FROM image_skills JOIN images ON serial = image WHERE current_of = ?"
                     " AND installation = ? AND image_skills.package_names <> '[]'",
                     build->change.config, build->change.installation);
}

/* Only the skill's folder and the packages are here; what was put elsewhere shows as missing. */
static int verify_layers(struct build *build, struct error *err)
{
    AUTO_JSON json_t *skill_set =
        build->change.base ? json_deep_copy(build->change.base) : load_current(build, err);

    if (!skill_set)
        return -1;
    json_object_set_new(skill_set, "skills",
                        json_pack("{s:s}", doc_text(build->skill, "name"), build->change.skill.id));
    if (open_sandbox(build,
                     (struct build_sandbox_params){.skill_set = skill_set, .skill = build->skill},
                     err) < 0 ||
        build_verify(build, err) < 0)
        return -1;
    build_sandbox_close(&build->sandbox);
    return 0;
}

static int publish(struct build *build, struct error *err)
{
    AUTO_TX struct db *tx = db_begin(build->job->service->db, err);

    if (!tx || install_job_succeed(build->job, tx, err) < 0 ||
        skill_set_publish(tx, &build->change, err) < 0)
        return -1;
    /* Even a commit that fails may leave the rows, so from here on only a sweep removes these. */
    build->change.skill = build->change.packages = (struct sandbox_layer){0};
    return db_commit(tx, DB_DURABLE, err);
}

int build_skill(struct install_job *job, struct error *err)
{
    AUTO_BUILD struct build build = {
        .job = job, .change = {.installation = job->installation, .skill_packages = json_array()}};
    const json_t *wanted = job->document;
    int has_work, has_packages;

    if (load_config(&build, err) < 0 ||
        !(build.skill = skill_load(job->service->db, job->caller.workspace,
                                   doc_text(wanted, "skill"), doc_int(wanted, "version"), err)))
        return -1;
    build.change.version = doc_int(build.skill, "serial");
    install_job_log(job, "Installing %s, version %d", doc_text(wanted, "skill"),
                    (int)doc_int(wanted, "version"));
    has_work = doc_get(wanted, "installer_model") ? 1 : survey(&build, err);
    if (has_work < 0 || (has_work && build_folder(&build, err) < 0) ||
        (has_packages = concerns_packages(&build, err)) < 0 ||
        (has_packages && update_packages(&build, err) < 0) ||
        (has_work && verify_layers(&build, err) < 0))
        return -1;
    return publish(&build, err);
}

int build_packages(struct install_job *job, struct error *err)
{
    AUTO_BUILD struct build build = {.job = job};

    if (load_config(&build, err) < 0 || update_packages(&build, err) < 0)
        return -1;
    return build.change.base ? publish(&build, err) : 0;
}
