/* What a run must pass before it starts: one list, for its admission and for after its approval. */
#pragma once

#include "alcove/base/error.h"
#include "alcove/service/execution/run_job.h"
#include "alcove/service/runs/run.h"

struct run_checks_result {
    struct run *joined; /* a reference to an earlier run with the same key, or NULL */
    bool held;          /* for approval */
};

/* Audits the run and registers it, or audits its refusal. */
int run_checks_admit(struct run_job *job, const struct run_request *request,
                     struct run_checks_result *result, struct error *err);
/* The switches, the turn and the sender's access may have changed while the person was thinking. */
int run_checks_repeat(struct run_job *job, struct error *err);
