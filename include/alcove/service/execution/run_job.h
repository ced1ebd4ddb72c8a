/* An admitted run, from its start to its record. For admission alone. */
#pragma once

#include "alcove/risk/risk.h"
#include "alcove/service/lifecycle/lease.h"
#include "alcove/service/outputs/output_writer.h"
#include "alcove/service/runs/run.h"
#include "alcove/service/tenancy/conversation.h"

struct run_job {
    struct run *run;
    struct config *config;             /* for a sandbox that has to be started */
    struct conversation *conversation; /* NULL for a one-shot */
    struct sandbox_slot *throwaway;    /* where a trial runs; NULL for any other run */
    json_t *skill;                     /* as in skill.h; NULL unless it is a skill's run */
    struct run_plan plan;
    struct risk_report risks;
    int64_t timeout_ms;
    char *sandbox_user; /* these three are the request's */
    bool own_shell, notebook;
    bool awaits_servers; /* its reply waits for those that it starts, to give their addresses */

    struct lease lease;
    struct sandbox_process process;
    struct context_cell *cell; /* what the process stands for, in a context */
    struct sandbox_usage usage_before;
    int64_t stamp_before; /* see durable.h */
    uint64_t network_cursor;
    struct output_writer writer;
    int64_t started_at;
    int64_t awaited_ms; /* after its end, for what it left behind */
    struct run_io *io;
    uint32_t served_port;    /* of a tool's run that was left running as a server, or 0 */
    json_t *early_artifacts; /* those that it had by then */
};

void run_job_free(struct run_job *job);
DEFINE_AUTO(struct run_job *, run_job_free);

/* If this fails, nothing has run. */
int run_job_start(struct run_job *job, struct error *err);
/*
 * After run_job_start(): gives true when the run has ended and is recorded. Gives false when a
 * tool's run has become a background run, for being a server; it must then be called again.
 */
bool run_job_finish(struct run_job *job);
/* Records the end of a run whose process never started. */
void run_job_end_unstarted(struct run_job *job, enum run_status status);
