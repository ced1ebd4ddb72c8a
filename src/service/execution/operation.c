#include "alcove/service/execution/operation.h"

#include "alcove/base/clock.h"
#include "alcove/base/log.h"
#include "alcove/service/core/audit.h"
#include "alcove/service/lifecycle/protect.h"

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

static int deny(struct service *service, const char *id, struct error *err)
{
    AUTO(run_unref) struct run *run = run_find(service, id);

    if (!run)
        return 0;
    run_notice(run, "protected",
               "It no longer waits, since documents that may not leave were read. Nothing of it "
               "ran.");
    run_stop(run, RUN_DENIED);
    return audit_explain(service->db, run->audit, "protected", err);
}

int operation_deny_waiting(struct service *service, int64_t conversation, struct error *err)
{
    int protected = conversation_is_protected(service->db, conversation, err);
    AUTO_JSON json_t *rows = NULL;
    const json_t *row;
    size_t i;

    if (protected <= 0)
        return protected;
    rows = db_rows(service->db, err,
                   "SELECT id FROM runs JOIN traces ON run = serial WHERE conversation = ?"
                   " AND status = 'awaiting_approval' AND request ->> 'tool' IS NOT NULL",
                   conversation);
    json_array_foreach (rows, i, row)
        if (deny(service, doc_text(row, "id"), err) < 0)
            return -1;
    return rows ? 0 : -1;
}
