#include "alcove/service/admin/config_verify.h"

#include "alcove/base/text.h"
#include "alcove/net/url.h"
#include "alcove/service/execution/run_admit.h"
#include "alcove/service/execution/run_show.h"
#include "alcove/service/lifecycle/lease.h"
#include "service/lifecycle/lifecycle.h"

static const struct field step_fields[] = {
    FIELD("name", ENUM, "What was tried.",
          .choices = FIELD_CHOICES("driver", "create", "run", "network", "delete")),
    FIELD("status", ENUM, "How it went.", .choices = FIELD_CHOICES("passed", "failed", "skipped")),
    FIELD("detail", STRING, "What was seen."),
    FIELD("duration_ms", INT, "How long it took."),
    FIELD_END,
};

static int check_url(json_t **value, struct error *err)
{
    AUTO(url_release) struct url *url = &(struct url){0};

    if (!url_parse(json_string_value(*value), url))
        return error_field(err, "", "must be a whole http or https URL");
    return 0;
}

const struct field config_verify_request_fields[] = {
    FIELD("url", STRING,
          "A link that the sandbox must be able to reach. Without one, no "
          "connection leaves the server.",
          .check = check_url),
    FIELD_END_AS("VerificationRequest"),
};

const struct field config_verify_fields[] = {
    FIELD("ok", BOOL, "Whether every step passed."),
    FIELD("steps", LIST, "In the order that they were taken.",
          .item = FIELD_ITEM(OBJECT, .fields = step_fields)),
    FIELD_END_AS("Verification"),
};

struct trial {
    struct service *service;
    const struct caller *caller;
    struct config *config;
    const char *url; /* or NULL */
    struct lease lease;
};

/* Gives the run as the API would show it, if it succeeded. */
static json_t *run_script(struct trial *trial, const char *script, struct error *err)
{
    AUTO_JSON json_t *given =
        json_pack("{s:s, s:{s:s*}}", "command", script, "env", "URL", trial->url);
    AUTO_JSON json_t *body = field_show(run_request_one_shot_fields, given, FIELD_VIEW_INTERNAL);
    struct run_request request = {
        .caller = trial->caller, .interface = "verify", .body = body, .trial = &trial->lease};
    AUTO(run_unref) struct run *run = run_admit(trial->service, &request, err);
    AUTO_JSON json_t *shown = run ? run_show(run, body, false) : NULL;

    if (!shown || text_equal(doc_text(shown, "status"), "succeeded"))
        return TAKE(shown);
    return error_null(error_set(err, ERROR_UPSTREAM, "script_failed",
                                "the script's status is %s: %s", doc_text(shown, "status"),
                                doc_text(shown, "stderr")));
}

/* Each step gives what it saw, or NULL. */

static const char *ask_driver(struct trial *trial, struct error *err)
{
    struct driver *driver = trial->service->driver;

    if (driver->ops->check_available(driver, trial->config, err) < 0)
        return NULL;
    return "The driver answers, and has the template.";
}

static const char *create(struct trial *trial, struct error *err)
{
    if (lease_take(trial->service, trial->caller->workspace, 0, trial->config, LEASE_FILES,
                   &trial->lease, err) < 0)
        return NULL;
    return "A sandbox started.";
}

static const char *try_script(struct trial *trial, struct error *err)
{
    AUTO_JSON json_t *result = run_script(trial, "echo $((6 * 7)) | tee outputs/answer.txt", err);

    if (result && text_equal(doc_text(result, "stdout"), "42\n") &&
        json_array_size(doc_get(result, "artifacts")) == 1)
        return "A script ran, and its output and its file came back.";
    if (result)
        error_fill(err, ERROR_UPSTREAM, "script_failed", "the script's output or file is wrong");
    return NULL;
}

/* The detail of the run's first notice about the network, or NULL. */
static const char *find_refusal(const json_t *result)
{
    DOC_EACH (notice, doc_get(result, "notices"))
        if (text_starts(doc_text(notice, "code"), "egress_"))
            return doc_text(notice, "detail");
    return NULL;
}

static const char *try_url(struct trial *trial, struct error *err)
{
    AUTO_JSON json_t *result = run_script(
        trial, "curl -gsS -m 25 -r 0-0 -o /dev/null --url \"$URL\" 2>&1 || echo \"($?)\"", err);
    const char *refusal = find_refusal(result);

    if (!result)
        return NULL;
    if (!refusal && !*doc_text(result, "stdout"))
        return "The policy is in force, and the link was reached.";
    return error_null(error_set(err, ERROR_UPSTREAM, "unreachable", "the link was not reached: %s",
                                refusal ? refusal : doc_text(result, "stdout")));
}

/* No policy can allow 0.0.0.1, so the gateway must catch this connection and make none itself. */
static const char *try_network(struct trial *trial, struct error *err)
{
    AUTO_JSON json_t *result = NULL;

    /* Such a driver has made sure of the rules when it started the sandbox. */
    if (!trial->lease.sandbox->ops->network_notices)
        return trial->url ? try_url(trial, err)
                          : "The service has taken the policy. Give `url` to try an allowed host.";
    if (!(result = run_script(trial, "(: < /dev/tcp/0.0.0.1/9) || true", err)))
        return NULL;
    if (!find_refusal(result))
        return error_null(error_set(err, ERROR_UPSTREAM, "network_unchecked",
                                    "the gateway did not see the sandbox's connection: %s",
                                    doc_text(result, "stderr")));
    if (trial->url)
        return try_url(trial, err);
    return "The gateway refuses what is not allowed. Give `url` to try an allowed host too.";
}

static const char *delete (struct trial *trial, struct error *err)
{
    struct sandbox *sandbox = trial->lease.sandbox;
    struct driver *driver = trial->service->driver;
    SLOT_LOCK(trial->lease.slot);

    lifecycle_end(trial->lease.slot, false);
    if (!driver->ops->has_disk(driver, sandbox->disk))
        return "The sandbox and its disk are gone.";
    return error_null(
        error_set(err, ERROR_UPSTREAM, "not_deleted", "the sandbox's disk is still there"));
}

static const struct step {
    const char *name;
    const char *(*take)(struct trial *trial, struct error *err);
    bool cleans_up; /* it is taken even after a failure, if there is a sandbox */
} steps[] = {
    {"driver", ask_driver, false},   {"create", create, false}, {"run", try_script, false},
    {"network", try_network, false}, {"delete", delete, true},
};

json_t *config_verify(struct service *service, const struct caller *caller, struct config *config,
                      bool fully, const char *url)
{
    struct trial trial = {.service = service, .caller = caller, .config = config, .url = url};
    json_t *report = json_array();
    bool ok = true;

    for (const struct step *step = steps; step < steps + (fully ? COUNT_OF(steps) : 1); step++) {
        bool taken = ok || (step->cleans_up && trial.lease.sandbox);
        int64_t began = clock_mono_ms();
        struct error err = {.detail = "An earlier step failed."};
        const char *seen = taken ? step->take(&trial, &err) : NULL;
        const char *status = seen ? "passed" : taken ? "failed" : "skipped";

        json_array_append_new(report,
                              json_pack("{s:s, s:s, s:s, s:I}", "name", step->name, "status",
                                        status, "detail", seen ? seen : err.detail, "duration_ms",
                                        (json_int_t)(clock_mono_ms() - began)));
        ok = ok && seen;
    }
    lease_release(&trial.lease);
    return json_pack("{s:b, s:o}", "ok", ok, "steps", report);
}
