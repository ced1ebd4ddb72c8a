/* Feeding a run's process and reading its output until it has ended. */
#pragma once

#include "alcove/service/execution/run_job.h"

struct run_io *run_io_begin(struct run_job *job);
/*
 * Gives NULL once the process has ended. If a tool's program turns out to do nothing but serve, it
 * gives what that was last seen doing. The run then has no timeout, and this must be called again.
 */
const struct observation *run_io_follow(struct run_io *io);
/*
 * Frees the first. Gives RUN_RUNNING with *exit if the process ended by itself. Otherwise it gives
 * the reason why it did not, and *exit is as far as is known.
 */
enum run_status run_io_end(struct run_io *owned, struct sandbox_exit *exit);
