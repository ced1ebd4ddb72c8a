#include <string.h>

#include "alcove/base/text.h"
#include "alcove/http/handler/reply_stream.h"
#include "alcove/service/core/notice.h"
#include "alcove/service/execution/approval.h"
#include "alcove/service/execution/run_admit.h"
#include "alcove/service/execution/run_context.h"
#include "alcove/service/execution/run_events.h"
#include "alcove/service/execution/run_show.h"
#include "alcove/service/execution/run_store.h"
#include "alcove/service/network/preview_address.h"
#include "alcove/service/outputs/artifact.h"
#include "api/native/conversation/conversations.h"
#include "api/native/resources.h"

#define CANCEL_WAIT_MS 60000
#define CLIENT_CHECK_MS 1000

static const struct field summary_fields[] = {
    FIELD("id", STRING, "The run's id."),
    FIELD("status", ENUM, "How it stands, or how it ended.", .choices = run_statuses),
    FIELD("paused", BOOL, "Only while it is `running` but frozen, since its sandbox is paused.",
          .flags = FIELD_OPTIONAL),
    FIELD("exit_code", INT, "Null unless it exited.", .flags = FIELD_NULLABLE),
    FIELD("signal", INT, "The number of the signal that ended it.", .flags = FIELD_NULLABLE),
    FIELD("duration_ms", INT, "Null until it has ended.", .flags = FIELD_NULLABLE),
    FIELD("peak_memory_bytes", INT, "Of its largest process, shared libraries included.",
          .flags = FIELD_NULLABLE),
    FIELD("artifacts", LIST, "What it made or changed in /workspace/outputs.",
          .item = FIELD_ITEM(OBJECT, .fields = artifact_fields)),
    FIELD("ports", LIST, "Previews of what listens in the sandbox, or did when it ended.",
          .item = FIELD_ITEM(OBJECT, .fields = preview_address_fields)),
    FIELD("notices", LIST, "What the model could not otherwise know.",
          .item = FIELD_ITEM(OBJECT, .fields = notice_fields)),
    FIELD("approval", OBJECT, "Only if it was held for the user's decision.",
          .fields = approval_fields, .flags = FIELD_OPTIONAL),
    FIELD("summary", STRING, "How its code or command begins."),
    FIELD("turn", ID, "The turn that it named.", .flags = FIELD_NULLABLE),
    FIELD("user", ID, "On whose behalf it ran.", .flags = FIELD_NULLABLE),
    FIELD("context", ID, "The context that it named, if any.", .flags = FIELD_OPTIONAL),
    FIELD("background", BOOL, "Whether it is a background run."),
    FIELD("created_at", TIME, "When it was asked for."),
    FIELD_END_AS("RunSummary"),
};

const struct field runs_fields[] = {
    FIELD_INCLUDE(summary_fields),
    FIELD("stdout", STRING, "Standard output; if cut, its start and its end.", .max = CAPTURE_MAX,
          .flags = FIELD_ALLOW_NUL),
    FIELD("stderr", STRING, "The same of standard error.", .max = CAPTURE_MAX,
          .flags = FIELD_ALLOW_NUL),
    FIELD("stdout_truncated", BOOL, "Whether some was left out."),
    FIELD("stderr_truncated", BOOL, "Whether some was left out."),
    FIELD_INCLUDE(run_context_fields),
    FIELD("request", ANY, "When it is read back: its code, arguments and variables' names.",
          .flags = FIELD_OPTIONAL),
    FIELD_END_AS("Run"),
};

const struct field runs_key_headers[] = {
    FIELD("Idempotency-Key", STRING, "Sent again within 24 hours, it gives the same run."),
    FIELD_END,
};

const struct field runs_wait_fields[] = {
    FIELD("wait_s", NUMBER, "Wait this long for it to end.", .max = 3600, .fallback = "0"),
    FIELD_END,
};

static const struct field read_fields[] = {
    FIELD_INCLUDE(runs_wait_fields),
    FIELD("max_stdout_chars", INT, "The most of standard output to give.",
          .max = RUN_REQUEST_MAX_CHARS, .fallback = "1048576"),
    FIELD("max_stderr_chars", INT, "The same for standard error.", .max = RUN_REQUEST_MAX_CHARS,
          .fallback = "1048576"),
    FIELD_END,
};

static const struct field filter_fields[] = {
    FIELD("status", ENUM, "Only those with this status.", .choices = run_statuses),
    FIELD_END,
};

/* Those who could read a conversation when it was deleted still learn how its run ended. */
int runs_confirm_reader(const struct request *request, struct error *err)
{
    if (request_confirm_key(request, err) < 0)
        return -1;
    if (request_confirm_reader(request, request_param(request, "conversation"), err) == 0 ||
        err->kind == ERROR_GONE)
        return 0;
    /* Only a person's key is told "not found" of what exists; here the whole workspace went. */
    return err->kind == ERROR_NOT_FOUND && !conversation_is_personal(&request->caller) ? 0 : -1;
}

static int next_event(void *follower, int64_t deadline_ms, struct reply_stream_message *message,
                      struct error *err)
{
    (void)err;
    return run_events_next(follower, deadline_ms, &message->name, &message->data);
}

static void release_follower(void *follower)
{
    run_events_end(follower);
}

/* The client that started the run reads it to its end. */
static int reply_with_events(struct request *request, struct run *run, const json_t *limits,
                             bool read_back)
{
    struct reply_stream_params params = {
        &reply_stream_events,
        run_events_with_ports(read_back ? run_events_join(run, limits)
                                        : run_events_start(run, limits)),
        next_event, release_follower, .confirm = read_back ? runs_confirm_reader : NULL};

    return reply_stream_start(request, params);
}

/* `limits` has max_stdout_chars and max_stderr_chars. */
static int reply_run(struct request *request, struct run *run, const json_t *limits, bool read_back)
{
    AUTO_LEASE struct lease lease = {0};
    json_t *shown;
    bool waits;

    if (request_accepts(request, REPLY_STREAM_EVENTS_TYPE))
        return reply_with_events(request, run, limits, read_back);
    lease_watch_run(run, &lease);
    /* A background run that is starting a server is answered once that listens. */
    if (!read_back && run_await(run, RUN_AWAITING_APPROVAL, 0) == RUN_RUNNING)
        run_await_reply(run, CLOCK_NEVER);
    if (run_await(run, RUN_AWAITING_APPROVAL, 0) == RUN_RUNNING)
        preview_address_note_ports(run);
    shown = run_show(run, limits, read_back);
    waits = text_equal(doc_text(shown, "status"), run_statuses[RUN_AWAITING_APPROVAL]);
    return reply_json(request, waits && !read_back ? 202 : 200, shown);
}

int runs_check_key(const char *key, struct error *err)
{
    return key ? field_check_id("Idempotency-Key", key, strlen(key), err) : 0;
}

static int post_run(struct request *request, struct error *err)
{
    const char *key = request_header(request, "Idempotency-Key");
    AUTO_JSON json_t *problem = json_object();
    struct run_request params = {.caller = &request->caller,
                                 .conversation = request_param(request, "conversation"),
                                 .interface = "api",
                                 .idempotency_key = key,
                                 .body = request->body,
                                 .problem = problem,
                                 .shows_ports = true,
                                 .followed = request_accepts(request, REPLY_STREAM_EVENTS_TYPE)};
    AUTO(run_unref) struct run *run = NULL;

    if (runs_check_key(key, err) < 0)
        return -1;
    run = run_admit(request->service, &params, err);
    return run ? reply_run(request, run, request->body, false) : resources_fail(request, problem);
}

static struct run *open_run(const struct request *request, struct error *err)
{
    return run_store_open(request->service, request->conversation->serial,
                          request_param(request, "run"), err);
}

static void await_run(const struct request *request, struct run *run, int64_t wait_ms,
                      bool or_settled)
{
    int64_t deadline = clock_mono_ms() + wait_ms;
    AUTO_LEASE struct lease lease;

    lease_watch_run(run, &lease);
    for (int64_t now; (now = clock_mono_ms()) < deadline && !request_abandoned(request);) {
        int64_t until = deadline - now < CLIENT_CHECK_MS ? deadline : now + CLIENT_CHECK_MS;

        if (or_settled ? run_await_reply(run, until)
                       : run_await(run, RUN_RUNNING, until) > RUN_RUNNING)
            return;
    }
}

void runs_await_reply(const struct request *request, struct run *run, int64_t wait_ms)
{
    await_run(request, run, wait_ms, true);
}

static int get_run(struct request *request, struct error *err)
{
    AUTO(run_unref) struct run *run = open_run(request, err);

    if (!run)
        return -1;
    await_run(request, run, doc_duration_ms(request->query, "wait_s"), false);
    return runs_confirm_reader(request, err) < 0 ? -1
                                                 : reply_run(request, run, request->query, true);
}

static int cancel_run(struct request *request, struct error *err)
{
    AUTO(run_unref) struct run *run = open_run(request, err);
    AUTO_JSON json_t *limits = field_show(run_request_fields, NULL, FIELD_VIEW_INTERNAL);

    if (!run)
        return -1;
    run_stop(run, RUN_CANCELLED);
    await_run(request, run, CANCEL_WAIT_MS, false);
    if (runs_confirm_reader(request, err) < 0)
        return -1;
    return reply_json(request, 200, run_show(run, limits, false));
}

static int decide_run(struct request *request, struct error *err)
{
    AUTO(run_unref) struct run *run = open_run(request, err);
    bool approve = text_equal(doc_text(request->body, "decision"), "approve");

    if (!run || approval_decide(run, &request->caller, request->conversation, approve, err) < 0)
        return -1;
    await_run(request, run, doc_duration_ms(request->query, "wait_s"), run->is_for_model);
    if (runs_confirm_reader(request, err) < 0)
        return -1;
    return reply_json(request, 200, run_show(run, run->body, false));
}

static int list_runs(struct request *request, struct error *err)
{
    return reply_page(request,
                      run_store_list(request->service, request->conversation->serial,
                                     doc_text(request->query, "status"), &request->page, err));
}

#define RUN NATIVE_C "/runs/{run}"
#define POST_RUN(table)                                                       \
    .roles = ROLE_ANY, .body = (table), .body_limit = RUN_REQUEST_BODY_LIMIT, \
    .headers = runs_key_headers, .reply = runs_fields,                        \
    .media = FIELD_CHOICES(REPLY_STREAM_EVENTS_TYPE), .handler = post_run

const struct route runs_routes[] = {
    {"POST", NATIVE_W "/runs", "runOnce", "Run code in a sandbox that is then thrown away",
     POST_RUN(run_request_one_shot_fields)},
    {"POST", NATIVE_C "/runs", "run", "Run code in the conversation's sandbox",
     POST_RUN(run_request_fields), .statuses = {200, 202}},
    {"GET", NATIVE_C "/runs", "listRuns", "List the runs, newest first", NATIVE_C_READ,
     .query = filter_fields, .reply = summary_fields, .paged = true, .handler = list_runs},
    {"GET", RUN, "getRun", "Read a run's trace, wait for its end, or follow its output",
     NATIVE_C_READ, .query = read_fields, .reply = runs_fields,
     .media = FIELD_CHOICES(REPLY_STREAM_EVENTS_TYPE), .handler = get_run},
    {"POST", RUN "/cancel", "cancelRun", "End a run and all that it started", NATIVE_C_READ,
     .reply = runs_fields, .handler = cancel_run},
    {"POST", RUN "/approval", "decideRun", "Approve or deny a run that waits", NATIVE_C_READ,
     .query = runs_wait_fields, .body = approval_decision_fields, .reply = runs_fields,
     .handler = decide_run},
    {0},
};
