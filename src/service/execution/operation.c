#include "alcove/service/execution/operation.h"

#include "alcove/base/log.h"
#include "alcove/service/core/audit.h"

static void keep_output(struct run *run, const struct buf *text)
{
    LOCK(&run->lock);

    capture_add(&run->output[0], buf_text(text), text->length);
}

static enum run_status fail(struct run *run, const struct error *cause)
{
    run_notice(run, cause->code, "%s", cause->detail);

    LOCK(&run->lock);

    return run->stop_as == RUN_RUNNING ? RUN_FAILED : run->stop_as;
}

int operation_run(struct run_job *job, struct error *err)
{
    struct run *run = job->run;
    AUTO_BUF struct buf text = BUF_INIT(CAPTURE_CHUNK);
    int64_t started_at = clock_mono_ms();
    int status = job->plan.operation->perform(job, &text, err);
    struct error unrecorded;

    run_note(run, "duration_ms", json_integer(clock_mono_ms() - started_at));
    if (status == 0)
        keep_output(run, &text);
    else if (audit_explain(run->service->db, run->audit, err->code, &unrecorded) < 0)
        log_error("audit the failure of the run %s: %s", run->id, unrecorded.detail);
    run_job_end_unstarted(job, status == 0 ? RUN_SUCCEEDED : fail(run, err));
    return status;
}
