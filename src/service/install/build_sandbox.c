#include "service/install/build_sandbox.h"

#include <string.h>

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

static int unpack(struct build_sandbox *shop, const json_t *skill, struct error *err)
{
    struct blob_store *blobs = shop->attempt->service->blobs;
    AUTO(blob_close) struct blob *bundle = blobs->ops->open(blobs, doc_text(skill, "blob"), err);
    /* Putting a file there makes the folder, and the archive then replaces the file. */
    AUTO_FREE char *first = mem_printf("skills/%s/SKILL.md", doc_text(skill, "name"));

    if (!bundle || put_file(shop->lease.sandbox, first, "", 0, err) < 0 ||
        workdir_archive_unpack(shop->lease.sandbox, bundle, shop->folder, err) < 0)
        return error_wrap(err, "unpack the skill");
    return 0;
}

int build_sandbox_open(struct install_job *attempt, const struct build_sandbox_params *order,
                       struct build_sandbox *shop, struct error *err)
{
    AUTO_CONFIG struct config *config =
        build_config_make(order->config, order->mirrors, order->image, err);

    *shop = (struct build_sandbox){.attempt = attempt};
    if (!config || install_job_check(attempt, err) < 0 ||
        lease_take(attempt->service, attempt->caller.workspace, 0, config, LEASE_FILES,
                   &shop->lease, err) < 0)
        return -1;
    if (order->skill)
        shop->folder = mem_printf(SANDBOX_SKILLS "/%s", doc_text(order->skill, "name"));
    return order->skill && !order->image ? unpack(shop, order->skill, err) : 0;
}

void build_sandbox_close(struct build_sandbox *shop)
{
    struct sandbox_slot *slot = shop->lease.slot;

    if (slot) {
        SLOT_LOCK(slot);

        lifecycle_end(slot, false);
    }
    lease_release(&shop->lease);
    free(TAKE(shop->folder));
}

static void log_notices(struct install_job *attempt, const json_t *shown)
{
    DOC_EACH (notice, doc_get(shown, "notices"))
        if (!text_equal(doc_text(notice, "code"), "cpu_limit"))
            install_job_log(attempt, "%s", doc_text(notice, "detail"));
}

/* Gives the run as it ended. It is cancelled when the attempt is no longer wanted. */
static json_t *watch(struct install_job *attempt, struct run *run)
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
            install_job_log_output(attempt, json_string_value(text), json_string_length(text));
        json_decref(TAKE(data));
        if (install_job_check(attempt, &unwanted) < 0)
            run_stop(run, RUN_CANCELLED);
    }
    run_events_end(follower);
    log_notices(attempt, shown);
    return shown;
}

/* The gate would start another in its place, with nothing in it. */
static int check_alive(const struct build_sandbox *shop, struct error *err)
{
    if (install_job_check(shop->attempt, err) < 0)
        return -1;
    if (!shop->lease.sandbox->ops->alive(shop->lease.sandbox))
        return error_set(err, ERROR_UNAVAILABLE, SANDBOX_GONE, "the build sandbox has died");
    return 0;
}

static json_t *run(struct build_sandbox *shop, const json_t *given, const char *folder,
                   struct error *err)
{
    AUTO_JSON json_t *body = field_show(run_request_one_shot_fields, given, FIELD_VIEW_INTERNAL);
    struct run_request order = {.caller = &shop->attempt->caller,
                                .interface = "install",
                                .body = body,
                                .followed = true,
                                .trial = &shop->lease,
                                .trial_skill = folder};
    AUTO(run_unref) struct run *started = NULL;
    AUTO_JSON json_t *shown = NULL;

    if (check_alive(shop, err) < 0 || !(started = run_admit(shop->attempt->service, &order, err)))
        return NULL;
    shown = watch(shop->attempt, started);
    return check_alive(shop, err) < 0 ? NULL : TAKE(shown);
}

json_t *build_sandbox_shell(struct build_sandbox *shop, const char *command, double timeout_s,
                            struct error *err)
{
    AUTO_JSON json_t *given = json_pack("{s:o, s:s, s:f}", "command", doc_string(command), "cwd",
                                        shop->folder, "timeout_s", timeout_s);

    return run(shop, given, shop->folder, err);
}

/* Anew for each step, since whatever ran before could change them. */
static int put_steps(struct sandbox *sandbox, struct error *err)
{
    if ((sandbox->ops->remove(sandbox, STEPS, true, err) < 0 && err->kind != ERROR_NOT_FOUND) ||
        put_file(sandbox, STEPS "/main.py", step_main, EMBED_SIZE(step_main), err) < 0 ||
        put_file(sandbox, STEPS "/needs.py", step_needs, EMBED_SIZE(step_needs), err) < 0 ||
        put_file(sandbox, STEPS "/fetch.py", step_fetch, EMBED_SIZE(step_fetch), err) < 0)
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

json_t *build_sandbox_step(struct build_sandbox *shop, const char *step, json_t *input,
                           struct error *err)
{
    AUTO_JSON json_t *given =
        json_pack("{s:[s, s, s, s*], s:O?, s:i}", "argv", "python3", "/workspace/" STEPS "/main.py",
                  step, shop->folder, "input", input, "timeout_s", BUILD_CONFIG_TIMEOUT_S);
    AUTO_JSON json_t *shown = NULL, *result = NULL;

    if (!input)
        json_object_set_new(given, "input", json_object());
    if (put_steps(shop->lease.sandbox, err) < 0 || !(shown = run(shop, given, NULL, err)))
        return NULL;
    result = read_result(shop->lease.sandbox, err);
    if (result && text_equal(doc_text(shown, "status"), "succeeded"))
        return TAKE(result);
    explain(step, shown, doc_text(result, "error"), err);
    return NULL;
}

int build_sandbox_save(struct build_sandbox *shop, struct sandbox_layer *layer, struct error *err)
{
    struct sandbox *sandbox = shop->lease.sandbox;
    struct install_job *attempt = shop->attempt;
    struct sandbox_usage usage;
    int result;

    if (check_alive(shop, err) < 0 || sandbox->ops->usage(sandbox, false, &usage, err) < 0 ||
        make_room(attempt->service, attempt->caller.workspace, (int64_t)usage.disk_used_bytes,
                  err) < 0)
        return -1;
    slot_lock(shop->lease.slot);
    result = sandbox->ops->save_layer(sandbox, shop->folder ? text_last_part(shop->folder) : NULL,
                                      layer, err);
    slot_unlock(shop->lease.slot);
    build_sandbox_close(shop);
    return result < 0 ? error_wrap(err, "save what was built") : 0;
}
