/* A run that waits for approval. For admission alone. */
#pragma once

#include "alcove/service/execution/run_job.h"

/* On success the job belongs to a thread that awaits the decision, and then runs or ends it. */
int approval_wait_start(struct run_job *job, struct error *err);
