/* Reading a run as a series of events: `run`, then `stdout` and `stderr`, then `result`. */
#pragma once

#include "alcove/service/runs/run.h"

/*
 * For the client that started the run with `followed`, who gets all of its output: the run waits
 * for it until run_events_end(). `limits` are as for run_show(), and apply to the result.
 */
struct run_follower *run_events_start(struct run *run, const json_t *limits);
/* For any other, who gets a line in place of what the capture has dropped meanwhile. */
struct run_follower *run_events_join(struct run *run, const json_t *limits);
/* It also gets `ports` events, when what listens in the sandbox changes. Gives the follower. */
struct run_follower *run_events_with_ports(struct run_follower *follower);
/* Gives 1 with an event, or with no data at the monotonic deadline; 0 after the last. */
int run_events_next(struct run_follower *follower, int64_t deadline_ms, const char **name,
                    json_t **data);
void run_events_end(struct run_follower *follower);

/* ---- For the run's I/O loop. ---- */

/* Whether output should wait for the first client. If so, the run's alarm tells of a change. */
bool run_events_is_behind(struct run *run, size_t stream);
/* Adds up to CAPTURE_CHUNK bytes to the capture. They have passed `mask`. It never waits. */
void run_events_add_output(struct run *run, size_t stream, const char *bytes, size_t length,
                           struct mask *mask);
