/* Work done by the first process of a new pid namespace, so that nothing it starts outlives us. */
#pragma once

#include <signal.h>
#include <stdbool.h>

#include "alcove/base/error.h"

/* The child's only descriptor above 2 that pidns_child_run() needs to stay open. */
#define PIDNS_CHILD_REPORT_FD 3

/*
 * Blocks SIGINT, SIGTERM and SIGHUP, so that the caller can clean up first. One that came
 * meanwhile takes effect when the caller restores the `previous` mask.
 */
void pidns_child_defer_interrupts(sigset_t *previous);
/* Fails if one of them is waiting. */
int pidns_child_check_interrupts(struct error *err);

/*
 * Runs `work`, which may exec, with private mounts, `input` as its standard input and `folder`
 * (or AT_FDCWD) as its directory. An interrupt kills it. On return all its processes are gone.
 */
int pidns_child_run(int input, int folder, int (*work)(void *context, struct error *err),
                    void *context, struct error *err);
