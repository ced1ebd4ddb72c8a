/* A run as the API shows it. */
#pragma once

#include "alcove/service/runs/run.h"

/* `limits` has max_stdout_chars and max_stderr_chars. */
json_t *run_show(struct run *run, const json_t *limits, bool with_request);
/* Its `stdout` and `stderr` for a model: as a terminal would show them, and then cut. */
json_t *run_show_texts(struct run *run);
/* The same to be stored, with the run's lock held. NULL where the captures are all that it takes.
 */
json_t *run_show_screens(const struct run *run);
/* Its id, its status, `paused` and any approval. */
json_t *run_show_start(struct run *run);
