/* What a run must pass before it starts: one list, for its admission and for after its approval. */
#pragma once

#include "alcove/service/execution/run_job.h"

/*
 * Audits the run and registers it, or audits its refusal. If an earlier run has the same key, it
 * only gives a reference to that in *joined.
 */
int run_checks_admit(struct run_job *job, const struct run_request *request, struct run **joined,
                     struct error *err);
/* The switches, the turn and the sender's access may have changed while the person was thinking. */
int run_checks_repeat(struct run_job *job, struct error *err);
