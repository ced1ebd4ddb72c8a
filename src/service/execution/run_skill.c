#include "service/execution/run_skill.h"

#include <string.h>

#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/service/catalog/skill_available.h"
#include "alcove/service/catalog/skill_set.h"
#include "alcove/service/catalog/skill_store.h"
#include "alcove/skill/metadata/skill_text.h"
#include "service/catalog/skill_guess.h"

#define NAMED_IN_REFUSAL 600 /* bytes */

void run_skill_set_folder(struct run_plan *plan, const char *folder)
{
    free(plan->skill_folder);
    json_decref(plan->searched_first);
    plan->skill_folder = mem_strdup(folder);
    /* src/guest/warm.py knows these two folders. */
    plan->searched_first = json_pack(
        "{s:o, s:o}", "PATH", json_sprintf("%s/.venv/bin:%s/node_modules/.bin", folder, folder),
        "NODE_PATH", json_sprintf("%s/node_modules", folder));
    plan->program.searched_first = plan->searched_first;
}

static void follow(struct run_plan *plan, const json_t *skill)
{
    free(plan->skill_name);
    plan->skill_name = mem_strdup(doc_text(skill, "name"));
    run_skill_set_folder(plan, doc_text(skill, "path"));
    plan->program.finds_skill_paths = true;
}

static struct skill_set_view view_of(const struct run_job *job)
{
    const struct run *run = job->run;
    struct reference agent = {.id = doc_text(run->body, "agent")};

    if (job->conversation)
        agent = conversation_question(job->conversation).agent;
    return (struct skill_set_view){run->caller.workspace, run->skill_set, agent};
}

static int give_one_shot_skill_set(struct run_job *job, struct db *tx,
                                   const struct skill_set_view *view, struct error *err)
{
    json_t *skill_set = skill_set_load(tx, view, err);
    AUTO_CONFIG struct config *shared = job->config;

    job->config = skill_set ? config_with(shared, "image", skill_set, err) : NULL;
    return job->config ? 0 : -1;
}

static int find_skill(struct run_job *job, struct db *tx, const struct skill_set_view *view,
                      struct error *err)
{
    struct driver *driver = job->run->service->driver;

    json_decref(job->skill);
    if (!(job->skill = skill_available_find(tx, view, doc_text(job->run->body, "skill"), err)))
        return -1;
    if (!driver->ops->has_layer(driver, doc_text(job->skill, "layer")))
        return error_set(err, ERROR_CONFLICT, "skill_files_lost",
                         "the files of the skill \"%s\" are lost; an administrator can install "
                         "it again",
                         doc_text(job->skill, "name"));
    follow(&job->plan, job->skill);
    return 0;
}

/* Models forget `skill`. A guess gives the run the skill's files and packages, and never its keys.
 */
static int guess_skill(struct run_job *job, struct db *tx, const struct skill_set_view *view,
                       struct error *err)
{
    AUTO_JSON json_t *names = skill_guess(tx, view, job->plan.code, err), *skill = NULL;
    const char *first = json_string_value(json_array_get(names, 0));

    if (!first)
        return names ? 0 : -1;
    if (json_array_size(names) > 1) {
        run_notice(job->run, "skill_not_named",
                   "This may follow the skill \"%s\" or \"%s\". For its relative paths and "
                   "packages, name the one as `skill`.",
                   first, json_string_value(json_array_get(names, 1)));
        return 0;
    }
    if (!(skill = skill_available_find(tx, view, first, err)))
        return -1;
    follow(&job->plan, skill);
    if (json_array_size(doc_get(skill, "keys")))
        run_notice(job->run, "skill_not_named",
                   "This ran without the keys of the skill \"%s\". For those, name it as `skill`.",
                   first);
    return 0;
}

int run_skill_admit(struct run_job *job, struct db *tx, struct error *err)
{
    struct run *run = job->run;
    struct skill_set_view view;

    if (skill_set_choose(run->service, tx, job->conversation, run->turn, job->config,
                         &run->skill_set, err) < 0)
        return -1;
    view = view_of(job);
    if (job->conversation && job->config->serial &&
        skill_set_record_choice(tx, job->conversation, run->turn, run->skill_set, err) < 0)
        return -1;
    if (!job->conversation && run->skill_set && give_one_shot_skill_set(job, tx, &view, err) < 0)
        return -1;
    if (doc_get(run->body, "skill"))
        return find_skill(job, tx, &view, err);
    return job->plan.tool && job->plan.code ? guess_skill(job, tx, &view, err) : 0;
}

int run_skill_confirm(const struct run_job *job, struct error *err)
{
    struct skill_set_view view = view_of(job);
    const char *name = job->plan.skill_name;
    AUTO_JSON json_t *skill =
        name ? skill_available_find(job->run->service->db, &view, name, err) : NULL;

    return name && !skill ? -1 : 0;
}

bool run_skill_lacks_script(const struct run_job *job)
{
    return doc_get(job->run->body, "script") &&
           job->plan.script_version != doc_int(job->skill, "serial");
}

/* 3 for its path, 2 for its file's name, and 1 for that name in any words. */
static int likeness(const char *path, const char *asked, const char *plain)
{
    const char *file = text_last_part(path), *dot = strrchr(file, '.');
    AUTO_FREE char *stem = mem_strndup(file, dot ? (size_t)(dot - file) : strlen(file));
    AUTO_FREE char *name = skill_text_to_name(stem);

    if (text_equal(path, asked))
        return 3;
    return text_equal(file, asked) ? 2 : *plain && text_equal(name, plain);
}

static const json_t *refuse_script(const json_t *skill, const char *asked, bool several,
                                   struct error *err)
{
    AUTO_BUF struct buf paths = BUF_INIT(NAMED_IN_REFUSAL);

    DOC_EACH_AT (i, script, doc_get(skill, "scripts"))
        buf_printf(&paths, "%s%s", i ? ", " : "", doc_text(script, "path"));
    error_fill(err, ERROR_NOT_FOUND, "script_not_found",
               "the skill \"%s\" has %s \"%.200s\"; its scripts are: %s%s", doc_text(skill, "name"),
               several ? "more than one script" : "no script", asked,
               paths.length ? buf_text(&paths) : "none", paths.overflow ? " and more" : "");
    TEXT_COPY(err->field, "script");
    return NULL;
}

static const json_t *find_script(const json_t *skill, const char *given, struct error *err)
{
    AUTO_FREE char *whole = skill_text_compose(given), *plain = skill_text_to_name(given);
    AUTO_FREE char *folder = mem_printf("%s/", doc_text(skill, "path"));
    const char *asked = whole + (text_starts(whole, folder) ? strlen(folder)
                                 : text_starts(whole, "./") ? 2
                                                            : 0);
    const json_t *found = NULL;
    int best = 0, ties = 0;

    DOC_EACH (script, doc_get(skill, "scripts")) {
        int score = likeness(doc_text(script, "path"), asked, plain);

        ties = score > best ? 0 : ties + (score && score == best);
        found = score > best ? script : found;
        best = score > best ? score : best;
    }
    return found && !ties ? found : refuse_script(skill, given, ties, err);
}

/* One byte more than can be classified is enough to have it count as unknown. */
static char *read_code(struct service *service, const json_t *skill, const char *path,
                       struct error *err)
{
    int64_t size;
    AUTO(blob_close) struct blob *file = skill_store_open_file(service, skill, path, &size, err);
    size_t most = !file ? 0 : size > RISK_MOST_BYTES ? RISK_MOST_BYTES + 1 : (size_t)size;
    AUTO_FREE char *bytes = mem_zero(most + 1, 1);
    ssize_t got = file ? 1 : -1;

    for (size_t at = 0; at < most && got > 0; at += (size_t)got)
        got = file->ops->read(file, bytes + at, most - at, err);
    for (size_t i = 0; i < most; i++)
        if (!bytes[i])
            bytes[i] = ' ';
    return got < 0 ? NULL : text_mend(bytes, most);
}

int run_skill_read_script(struct run_job *job, struct error *err)
{
    const json_t *body = job->run->body;
    const json_t *script = find_script(job->skill, doc_text(body, "script"), err);
    const char *path = doc_text(script, "path");
    char *code = script ? read_code(job->run->service, job->skill, path, err) : NULL;

    if (!code)
        return -1;
    run_request_plan_script(body, doc_text(script, "language"),
                            mem_printf("%s/%s", doc_text(job->skill, "path"), path), code,
                            &job->plan);
    job->plan.script_version = doc_int(job->skill, "serial");
    return 0;
}
