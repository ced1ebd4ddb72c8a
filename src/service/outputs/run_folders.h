/* Has the sandbox arrange its folders for a run (guest/folders/), and tells of what the run left.
 */
#pragma once

#include "alcove/service/runs/run.h"

/*
 * After the run has joined the sandbox's writers. Gives when it began, for the next. A failure
 * keeps no run from starting, and shows in the calls that follow if the sandbox is gone.
 */
int64_t run_folders_before(struct sandbox *sandbox, const struct run *run);
/* After it has left them. Gives it the notice `not_delivered`. `delivered` has its artifacts. */
void run_folders_after(struct sandbox *sandbox, struct run *run, int64_t began,
                       const json_t *delivered);
