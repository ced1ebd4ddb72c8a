/* Feeding a run's process and reading its output until it has ended. */
#pragma once

#include "alcove/service/execution/run_job.h"

/*
 * Gives RUN_RUNNING with *exit if the process ended by itself. Otherwise it gives the reason why
 * it did not, and *exit is as far as is known.
 */
enum run_status run_io_loop(struct run_job *job, struct sandbox_exit *exit);
