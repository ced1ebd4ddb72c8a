#include "service/execution/approval_wait.h"

#include "alcove/base/log.h"
#include "alcove/service/core/audit.h"
#include "alcove/service/execution/approval.h"
#include "alcove/service/execution/operation.h"
#include "alcove/service/execution/run_show.h"
#include "alcove/service/execution/run_store.h"
#include "service/core/task.h"
#include "service/execution/run_checks.h"
#include "service/lifecycle/protect.h"

/* The audit has the decision before the command can start. */
static int record_decision(struct run *run, enum run_status status, struct error *err)
{
    AUTO_JSON json_t *shown = run_show_start(run);
    AUTO_TX struct db *tx = db_begin(run->service->db, err);

    if (!tx ||
        audit_decide(tx, run->audit, doc_text(shown, "approval.decision"),
                     doc_text(shown, "approval.decided_by"), err) < 0 ||
        run_store_update(tx, run, status, err) < 0)
        return -1;
    return db_commit(tx, DB_FAST, err);
}

static void explain_denial(struct run *run)
{
    AUTO_JSON json_t *shown = run_show_start(run);

    /* What stopped it before any decision has left its own notice. */
    if (!doc_text(shown, "approval.decision"))
        return;
    run_notice(run, "approval_denied", "%s Nothing of it ran.",
               doc_text(shown, "approval.decided_by") ? "The user denied this command."
                                                      : "Nobody approved this command in time.");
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

static int start(struct run_job *job, struct error *err)
{
    if (run_checks_repeat(job, err) < 0)
        return -1;
    return job->plan.operation ? 0 : run_job_start(job, err);
}

static void await_and_run(void *data)
{
    AUTO(run_job_free) struct run_job *job = data;
    enum run_status status = approval_await(job->run);
    struct error err;

    if (status == RUN_DENIED)
        explain_denial(job->run);
    if (record_decision(job->run, status, &err) < 0 ||
        (status == RUN_RUNNING && start(job, &err) < 0)) {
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
        operation_run(job, &err);
    else
        run_job_finish(job);
}

int approval_wait_start(struct run_job *job, struct error *err)
{
    struct run *run = job->run;

    /* It may have opened a protected turn again, and takes no lease until it is approved. */
    if (run->turn && protect_apply(run->service, run->conversation, err) < 0)
        return -1;
    return task_start(run->service->tasks, await_and_run, job, err);
}
