#include "service/install/build_sandbox.h"

#include "alcove/base/embed.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/service/execution/run_admit.h"
#include "alcove/service/execution/run_events.h"
#include "alcove/service/lifecycle/make_room.h"
#include "service/catalog/build_config.h"
#include "service/lifecycle/lifecycle.h"
#include "service/lifecycle/workdir_archive.h"

EMBED(step_main, "src/guest/install/main.py");
EMBED(step_needs, "src/guest/install/needs.py");
EMBED(step_fetch, "src/guest/install/fetch.py");
EMBED(step_check, "src/guest/install/check.py");
EMBED(step_likely, "src/guest/install/likely.py");

#define STEPS ".install"
#define RESULT_MAX (1U << 20)
#define STOP_CHECK_MS 100
#define NOT_FOUND_STATUS 127

static const struct field result_fields[] = {
    FIELD("error", STRING, "Why the step failed."),
    FIELD("has_dependencies", BOOL, "Whether the skill declares any."),
    FIELD("mirrors", LIST, "Where the package managers look.", .max = 100,
          .item = FIELD_ITEM(STRING, .flags = FIELD_PRINTABLE)),
    FIELD("packages", LIST, "The system packages that were asked for by name.", .max = 20000,
          .item = FIELD_ITEM(STRING, .min = 2, .max = 200, .flags = FIELD_PRINTABLE)),
    FIELD_END,
};

static int put_file(struct sandbox *sandbox, const char *path, const void *bytes, size_t length,
                    struct error *err)
{
    AUTO(sandbox_file_close) struct sandbox_file *file = sandbox->ops->file_create(sandbox, err);

    if (!file || sandbox->ops->file_write(file, bytes, length, err) < 0)
        return -1;
    return sandbox->ops->file_commit(file, path, err);
}

static int unpack(struct build_sandbox *builder, const json_t *skill, struct error *err)
{
    struct blob_store *blobs = builder->job->service->blobs;
    AUTO(blob_close) struct blob *bundle = blobs->ops->open(blobs, doc_text(skill, "blob"), err);
    /* Putting a file there makes the folder, and the archive then replaces the file. */
    AUTO_FREE char *first = mem_printf("skills/%s/SKILL.md", doc_text(skill, "name"));

    if (!bundle || put_file(builder->lease.sandbox, first, "", 0, err) < 0 ||
        workdir_archive_unpack(builder->lease.sandbox, bundle, builder->folder, err) < 0)
        return error_wrap(err, "unpack the skill");
    return 0;
}

int build_sandbox_open(struct install_job *job, const struct build_sandbox_params *params,
                       struct build_sandbox *builder, struct error *err)
{
    AUTO_CONFIG struct config *config =
        build_config_make(params->config, params->mirrors, params->skill_set, err);

    *builder = (struct build_sandbox){.job = job};
    if (!config || install_job_check(job, err) < 0 ||
        lease_take(job->service, job->caller.workspace, 0, config, LEASE_FILES, &builder->lease,
                   err) < 0)
        return -1;
    if (params->skill)
        builder->folder = mem_printf(SANDBOX_SKILLS "/%s", doc_text(params->skill, "name"));
    return params->skill && !params->skill_set ? unpack(builder, params->skill, err) : 0;
}

void build_sandbox_close(struct build_sandbox *builder)
{
    struct sandbox_slot *slot = builder->lease.slot;

    if (slot) {
        SLOT_LOCK(slot);

        lifecycle_end(slot, false);
    }
    lease_release(&builder->lease);
    free(TAKE(builder->folder));
}

/* Gives the run as it ended. It is cancelled when the job is no longer wanted. */
static json_t *watch(struct install_job *job, struct run *run)
{
    struct run_follower *follower = run_events_start(run, run->body);
    json_t *shown = NULL, *data = NULL;
    struct error unwanted;
    const char *name = NULL;

    while (run_events_next(follower, clock_mono_ms() + STOP_CHECK_MS, &name, &data) > 0) {
        const json_t *text = doc_get(data, "text");

        if (data && text_equal(name, "result"))
            shown = json_incref(data);
        else if (text)
            install_job_log_output(job, json_string_value(text), json_string_length(text));
        json_decref(TAKE(data));
        if (install_job_check(job, &unwanted) < 0)
            run_stop(run, RUN_CANCELLED);
    }
    run_events_end(follower);
    DOC_EACH (notice, doc_get(shown, "notices"))
        if (!text_equal(doc_text(notice, "code"), "cpu_limit"))
            install_job_log(job, "%s", doc_text(notice, "detail"));
    return shown;
}

/* run_admit() would start another in its place, with nothing in it. */
static int check_alive(const struct build_sandbox *builder, struct error *err)
{
    if (install_job_check(builder->job, err) < 0)
        return -1;
    if (!builder->lease.sandbox->ops->alive(builder->lease.sandbox))
        return error_set(err, ERROR_UNAVAILABLE, SANDBOX_GONE, "the build sandbox has died");
    return 0;
}

static json_t *run(struct build_sandbox *builder, const json_t *given, const char *folder,
                   struct error *err)
{
    AUTO_JSON json_t *body = field_show(run_request_one_shot_fields, given, FIELD_VIEW_INTERNAL);
    struct run_request request = {.caller = &builder->job->caller,
                                  .interface = "install",
                                  .body = body,
                                  .followed = true,
                                  .trial = &builder->lease,
                                  .trial_skill = folder};
    AUTO(run_unref) struct run *started = NULL;
    AUTO_JSON json_t *shown = NULL;

    if (check_alive(builder, err) < 0 ||
        !(started = run_admit(builder->job->service, &request, err)))
        return NULL;
    shown = watch(builder->job, started);
    return check_alive(builder, err) < 0 ? NULL : TAKE(shown);
}

json_t *build_sandbox_shell(struct build_sandbox *builder, const char *command, double timeout_s,
                            struct error *err)
{
    AUTO_JSON json_t *given = json_pack("{s:o, s:s, s:f}", "command", doc_string(command), "cwd",
                                        builder->folder, "timeout_s", timeout_s);

    return run(builder, given, builder->folder, err);
}

/* Anew for each step, since whatever ran before could change them. */
static int put_steps(struct sandbox *sandbox, struct error *err)
{
    if ((sandbox->ops->remove(sandbox, STEPS, true, err) < 0 && err->kind != ERROR_NOT_FOUND) ||
        put_file(sandbox, STEPS "/main.py", step_main, EMBED_SIZE(step_main), err) < 0 ||
        put_file(sandbox, STEPS "/needs.py", step_needs, EMBED_SIZE(step_needs), err) < 0 ||
        put_file(sandbox, STEPS "/fetch.py", step_fetch, EMBED_SIZE(step_fetch), err) < 0 ||
        put_file(sandbox, STEPS "/likely.py", step_likely, EMBED_SIZE(step_likely), err) < 0)
        return -1;
    return put_file(sandbox, STEPS "/check.py", step_check, EMBED_SIZE(step_check), err);
}

static json_t *read_result(struct sandbox *sandbox, struct error *err)
{
    AUTO(sandbox_file_close) struct sandbox_file *file = NULL;
    AUTO_FREE char *bytes = mem_zero(RESULT_MAX, 1);
    AUTO_JSON json_t *parsed = NULL;
    struct sandbox_entry entry;
    size_t length = 0;
    ssize_t got = 1;

    if (sandbox->ops->file_open(sandbox, STEPS "/result.json", &entry, &file, err) < 0)
        return NULL;
    for (; file && got > 0 && length < RESULT_MAX; length += (size_t)got)
        if ((got = sandbox->ops->file_read(file, bytes + length, RESULT_MAX - length, err)) < 0)
            return NULL;
    parsed = doc_parse(bytes, length, err);
    return parsed ? field_apply(result_fields, FIELD_PUT, NULL, parsed, err) : NULL;
}

/* A blocked host or a limit says more than the tool's own complaint. */
static bool may_be_a_cause(const char *code)
{
    return !text_equal(code, "cpu_limit") && !text_equal(code, "not_utf8") &&
           !text_equal(code, "output_dropped");
}

static void explain(const char *step, const json_t *shown, const char *complaint, struct error *err)
{
    const char *hint = "";

    DOC_EACH (notice, doc_get(shown, "notices"))
        if (!*hint && may_be_a_cause(doc_text(notice, "code")))
            hint = doc_text(notice, "detail");
    if (complaint)
        error_fill(err, ERROR_UNPROCESSABLE, BUILD_SANDBOX_FAILED, "%s%s%s", hint, *hint ? " " : "",
                   complaint);
    else if (doc_int(shown, "exit_code") == NOT_FOUND_STATUS)
        error_fill(err, ERROR_UNPROCESSABLE, BUILD_SANDBOX_NO_PYTHON,
                   "the template has no python3, which installing needs");
    else
        error_fill(err, ERROR_UNPROCESSABLE, BUILD_SANDBOX_FAILED,
                   "the step \"%s\" ended as %s; see the log. %s", step, doc_text(shown, "status"),
                   hint);
}

json_t *build_sandbox_step(struct build_sandbox *builder, const char *step, json_t *input,
                           struct error *err)
{
    AUTO_JSON json_t *given =
        json_pack("{s:[s, s, s, s*], s:o, s:i}", "argv", "python3", "/workspace/" STEPS "/main.py",
                  step, builder->folder, "input", input ? json_incref(input) : json_object(),
                  "timeout_s", BUILD_CONFIG_TIMEOUT_S);
    AUTO_JSON json_t *shown = NULL, *result = NULL;

    if (put_steps(builder->lease.sandbox, err) < 0 || !(shown = run(builder, given, NULL, err)))
        return NULL;
    result = read_result(builder->lease.sandbox, err);
    if (result && text_equal(doc_text(shown, "status"), "succeeded"))
        return TAKE(result);
    explain(step, shown, doc_text(result, "error"), err);
    return NULL;
}

int build_sandbox_save(struct build_sandbox *builder, struct sandbox_layer *layer,
                       struct error *err)
{
    struct sandbox *sandbox = builder->lease.sandbox;
    struct install_job *job = builder->job;
    struct sandbox_usage usage;
    int result;

    if (check_alive(builder, err) < 0 || sandbox->ops->usage(sandbox, false, &usage, err) < 0 ||
        make_room(job->service, job->caller.workspace, (int64_t)usage.disk_used_bytes, err) < 0)
        return -1;
    slot_lock(builder->lease.slot);
    result = sandbox->ops->save_layer(
        sandbox, builder->folder ? text_last_part(builder->folder) : NULL, layer, err);
    slot_unlock(builder->lease.slot);
    build_sandbox_close(builder);
    return result < 0 ? error_wrap(err, "save what was built") : 0;
}
