/* Looking after an admitted run, from its start to its record. For the gate alone. */
#pragma once

#include "alcove/risk/risk.h"
#include "alcove/service/lifecycle/lease.h"
#include "alcove/service/outputs/output_writer.h"
#include "alcove/service/runs/run.h"

struct supervision {
    struct run *run;
    json_t *config;             /* for a sandbox that has to be started */
    json_t *conversation;       /* its row; NULL for a one-shot */
    struct computer *throwaway; /* where a trial runs; NULL for any other run */
    json_t *skill;              /* as in skill.h; NULL unless it is a skill's run */
    struct order_plan plan;
    struct risk_report risks;
    int64_t timeout_ms;
    char *sandbox_user; /* these three are the order's */
    bool own_shell, notebook;

    struct lease lease;
    struct sandbox_process process;
    struct context_cell *cell; /* what the process stands for, in a context */
    struct sandbox_usage usage_before;
    int64_t stamp_before; /* see durable.h */
    uint64_t network_cursor;
    struct author author;
    int64_t started_at;
};

void supervise_free(struct supervision *job);
DEFINE_AUTO(struct supervision *, supervise_free);

/* If this fails, nothing has run. */
int supervise_start(struct supervision *job, struct error *err);
/* The driver's kill() and wait(), or a context's. */
void supervise_kill(struct supervision *job);
int supervise_wait(struct supervision *job, struct sandbox_exit *exit, struct error *err);
/* After supervise_start(): returns when the run has ended and is recorded. */
void supervise_to_end(struct supervision *job);
/* Records the end of a run whose process never started. */
void supervise_conclude(struct supervision *job, enum run_status status);
