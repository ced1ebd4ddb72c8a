#include "alcove/service/execution/run_admit.h"

#include "alcove/base/log.h"
#include "alcove/base/mem.h"
#include "alcove/service/core/audit.h"
#include "alcove/service/execution/approval.h"
#include "alcove/service/execution/operation.h"
#include "alcove/service/execution/run_events.h"
#include "alcove/service/execution/run_job.h"
#include "alcove/service/execution/run_show.h"
#include "alcove/service/execution/run_store.h"
#include "alcove/service/execution/turn.h"
#include "alcove/service/runs/console.h"
#include "service/core/task.h"
#include "service/execution/run_checks.h"
#include "service/execution/run_skill.h"
#include "service/lifecycle/protect.h"

/* Nothing ran, so the same request, with the same key, can be sent again at no cost to the turn. */
static void withdraw(const struct run_job *job, const struct error *cause)
{
    struct run *run = job->run;
    struct error err;
    AUTO_TX struct db *tx = db_begin(run->service->db, &err);

    if (!tx || audit_explain(tx, run->audit, cause->code, &err) < 0 ||
        audit_finish(tx, run->audit, &(struct audit_result){.outcome = "refused"}, &err) < 0 ||
        (!job->plan.operation && turn_refund(tx, run->turn, &err) < 0) ||
        run_store_delete(tx, run, &err) < 0 || db_commit(tx, DB_FAST, &err) < 0)
        log_error("withdraw the run %s: %s", run->id, err.detail);
    /* For a second caller who has joined it meanwhile. */
    run_notice(run, cause->code, "The run did not start: %s", cause->detail);
    run_end(run, RUN_FAILED);
}

/* Performs it, and ends its run. A failure is also the run's last notice. */
static int perform_operation(struct run_job *job, struct error *err)
{
    struct run *run = job->run;
    AUTO_BUF struct buf text = BUF_INIT(CAPTURE_CHUNK);
    int64_t started_at = clock_mono_ms();
    int result = job->plan.operation->perform(job, &text, err);
    struct error unrecorded;

    run_note(run, "duration_ms", json_integer(clock_mono_ms() - started_at));
    if (result == 0) {
        run_events_add_output(run, 0, buf_text(&text), text.length, NULL);
        run_job_end_unstarted(job, RUN_SUCCEEDED);
        return 0;
    }
    if (audit_explain(run->service->db, run->audit, err->code, &unrecorded) < 0)
        log_error("audit the failure of the run %s: %s", run->id, unrecorded.detail);
    run_notice(run, err->code, "%s", err->detail);
    run_job_end_unstarted(job, run->stop_as == RUN_RUNNING ? RUN_FAILED : run->stop_as);
    return -1;
}

/* The audit has the decision before the command can start. */
static int record_decision(struct run *run, enum run_status status, struct error *err)
{
    AUTO_JSON json_t *shown = run_show_start(run);
    const char *decision = doc_text(shown, "approval.decision");
    const char *by = doc_text(shown, "approval.decided_by");
    AUTO_TX struct db *tx = NULL;

    /* What stopped it before any decision has left its own notice. */
    if (status == RUN_DENIED && decision)
        run_notice(run, "approval_denied", "%s Nothing of it ran.",
                   by ? "The user denied this command." : "Nobody approved this command in time.");
    if (!(tx = db_begin(run->service->db, err)) ||
        audit_decide(tx, run->audit, decision, by, err) < 0 ||
        run_store_update(tx, run, status, err) < 0)
        return -1;
    return db_commit(tx, DB_FAST, err);
}

/* Audits what keeps an approved run from starting, and gives its status. */
static enum run_status refuse(struct run *run, const struct error *cause)
{
    bool no_right = cause->kind == ERROR_UNAUTHENTICATED || cause->kind == ERROR_FORBIDDEN ||
                    cause->kind == ERROR_NOT_FOUND;
    struct error err;

    if (audit_explain(run->service->db, run->audit, cause->code, &err) < 0)
        log_error("audit a refused command: %s", err.detail);
    return no_right ? RUN_DENIED : RUN_FAILED;
}

static void finish(struct run_job *job)
{
    while (!run_job_finish(job))
        continue;
}

static void await_and_run(void *data)
{
    AUTO(run_job_free) struct run_job *job = data;
    enum run_status status = approval_await(job->run);
    struct error err;

    if (record_decision(job->run, status, &err) < 0 ||
        (status == RUN_RUNNING && (run_checks_repeat(job, &err) < 0 ||
                                   (!job->plan.operation && run_job_start(job, &err) < 0)))) {
        run_notice(job->run, err.code, "The run did not start: %s", err.detail);
        if (status == RUN_RUNNING)
            status = refuse(job->run, &err);
    }
    if (status != RUN_RUNNING) {
        run_job_end_unstarted(job, status);
        return;
    }
    run_set_status(job->run, RUN_RUNNING);
    if (job->plan.operation)
        perform_operation(job, &err);
    else
        finish(job);
}

/* On success the job belongs to a thread that awaits the decision, and then runs or ends it. */
static int start_waiting(struct run_job *job, struct error *err)
{
    struct run *run = job->run;

    /* It may have opened a protected turn again, and takes no lease until it is approved. */
    if (run->turn && protect_apply(run->service, run->conversation, err) < 0)
        return -1;
    return task_start(run->service->tasks, await_and_run, job, err);
}

static void finish_in_task(void *job)
{
    finish(job);
    run_job_free(job);
}

static bool returns_early(const struct run_request *request)
{
    return request->followed || request->detached || request->console ||
           doc_bool(request->body, "background");
}

/* Where the daemon itself could not serve it, the same request and key can be sent again. */
static int operate(struct run_job *job, struct error *err)
{
    struct error kept;

    if (perform_operation(job, err) == 0 ||
        (err->kind != ERROR_BUSY && err->kind != ERROR_UNAVAILABLE && err->kind != ERROR_INTERNAL))
        return 0;
    if (run_store_delete(job->run->service->db, job->run, &kept) < 0)
        log_error("withdraw the run %s: %s", job->run->id, kept.detail);
    return -1;
}

/* Takes the job where another thread goes on with it. */
static int launch(struct run_job **owned, const struct run_request *request, struct error *err)
{
    struct run_job *job = *owned;
    bool held = job->run->status == RUN_AWAITING_APPROVAL;
    struct error no_thread;

    if (request->operation && !held)
        return operate(job, err);
    if ((held ? start_waiting(job, err) : run_job_start(job, err)) < 0) {
        withdraw(job, err);
        return -1;
    }
    if (!held && !returns_early(request) && run_job_finish(job))
        return 0;
    if (held || task_start(job->run->service->tasks, finish_in_task, job, &no_thread) == 0) {
        *owned = NULL;
        return 0;
    }
    run_stop(job->run, RUN_INTERRUPTED);
    finish(job);
    return 0;
}

struct run *run_admit(struct service *service, const struct run_request *request, struct error *err)
{
    AUTO(run_unref) struct run *run = run_new(service, request->caller, request->body);
    AUTO(run_job_free) struct run_job *job = NEW(struct run_job);
    struct run *joined;

    job->run = run_ref(run);
    job->sandbox_user = mem_strdup(request->sandbox_user);
    job->own_shell = request->own_shell;
    job->notebook = request->notebook;
    job->awaits_servers = request->conversation && (request->shows_ports || request->tool);
    run->is_for_model = request->tool && !request->operation;
    run->console = console_ref(request->console);
    run->starter.is_reading = request->followed;
    if (run_request_plan(request->body, &job->plan, err) < 0)
        return NULL;
    job->plan.tool = request->tool;
    job->plan.program.is_cell = request->tool && job->plan.program.language &&
                                job->plan.program.language->cell_starter.file;
    run->is_from_tool = request->tool != NULL;
    job->plan.operation = request->operation;
    job->plan.api_url = request->operation ? mem_strdup(request->api_url) : NULL;
    if (request->trial_skill)
        run_skill_set_folder(&job->plan, request->trial_skill);
    approval_classify(run, &job->plan, &job->risks);
    if (run_checks_admit(job, request, &joined, err) < 0)
        return NULL;
    if (!joined)
        return launch(&job, request, err) < 0 ? NULL : TAKE(run);
    if (!returns_early(request) && run_await(joined, RUN_AWAITING_APPROVAL, 0) == RUN_RUNNING)
        run_await_reply(joined, CLOCK_NEVER);
    return joined;
}
