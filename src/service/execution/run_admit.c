#include "alcove/service/execution/run_admit.h"

#include <string.h>

#include "alcove/base/log.h"
#include "alcove/base/mem.h"
#include "alcove/service/core/audit.h"
#include "alcove/service/execution/approval.h"
#include "alcove/service/execution/operation.h"
#include "alcove/service/execution/run_job.h"
#include "alcove/service/execution/run_store.h"
#include "alcove/service/execution/turn.h"
#include "alcove/service/runs/console.h"
#include "service/core/task.h"
#include "service/execution/approval_wait.h"
#include "service/execution/run_checks.h"
#include "service/execution/run_skill.h"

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

static void finish_in_task(void *job)
{
    run_job_finish(job);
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

    if (operation_run(job, err) == 0 ||
        (err->kind != ERROR_BUSY && err->kind != ERROR_UNAVAILABLE && err->kind != ERROR_INTERNAL))
        return 0;
    if (run_store_delete(job->run->service->db, job->run, &kept) < 0)
        log_error("withdraw the run %s: %s", job->run->id, kept.detail);
    return -1;
}

/* Takes the job where another thread goes on with it. */
static int launch(struct run_job **owned, const struct run_request *request, bool held,
                  struct error *err)
{
    struct run_job *job = *owned;
    struct error no_thread;

    if (request->operation && !held)
        return operate(job, err);
    if ((held ? approval_wait_start(job, err) : run_job_start(job, err)) < 0) {
        withdraw(job, err);
        return -1;
    }
    if (held || (returns_early(request) &&
                 task_start(job->run->service->tasks, finish_in_task, job, &no_thread) == 0)) {
        *owned = NULL;
        return 0;
    }
    if (returns_early(request))
        run_stop(job->run, RUN_INTERRUPTED);
    run_job_finish(job);
    return 0;
}

struct run *run_admit(struct service *service, const struct run_request *request, struct error *err)
{
    AUTO(run_unref) struct run *run = run_new(service, request->caller, request->body);
    AUTO(run_job_free) struct run_job *job = NEW(struct run_job);
    struct run_checks_result result;

    job->run = run_ref(run);
    job->sandbox_user = mem_strdup(request->sandbox_user);
    job->own_shell = request->own_shell;
    job->notebook = request->notebook;
    run->console = console_ref(request->console);
    run->starter.is_reading = request->followed;
    if (run_request_plan(request->body, &job->plan, err) < 0)
        return NULL;
    job->plan.tool = request->tool;
    job->plan.operation = request->operation;
    job->plan.api_url = request->operation ? mem_strdup(request->api_url) : NULL;
    if (request->trial_skill)
        run_skill_set_folder(&job->plan, request->trial_skill);
    approval_classify(run, &job->plan, &job->risks);
    if (run_checks_admit(job, request, &result, err) < 0)
        return NULL;
    if (!result.joined)
        return launch(&job, request, result.held, err) < 0 ? NULL : TAKE(run);
    if (!returns_early(request) &&
        run_await(result.joined, RUN_AWAITING_APPROVAL, 0) == RUN_RUNNING)
        run_await(result.joined, RUN_RUNNING, CLOCK_NEVER);
    return result.joined;
}
