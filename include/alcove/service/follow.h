/* Reading a run as a series of events: `run`, then `stdout` and `stderr`, then `result`. */
#pragma once

#include "alcove/service/run.h"

/* From the start of its output. `limits` are as for run_show(), and apply to the result. */
struct follower *follow_start(struct run *run, const json_t *limits);
/* Gives 1 with an event, or with no data at the monotonic deadline; 0 after the last. */
int follow_next(struct follower *follower, int64_t deadline_ms, const char **name, json_t **data);
void follow_end(struct follower *follower);
