/* A run as the API shows it. */
#pragma once

#include "alcove/service/runs/run.h"

/* `limits` has max_stdout_chars and max_stderr_chars. */
json_t *run_show(struct run *run, const json_t *limits, bool with_request);
/* Its id, its status, `paused` and any approval. */
json_t *run_show_start(struct run *run);
