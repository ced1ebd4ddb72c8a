/* Finding out what some processes are doing, without disturbing them. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

#include "alcove/base/observation.h"

#define OBSERVE_MAX_PROCESSES 1024

struct observe_processes {
    pid_t first; /* or 0 */
    size_t count;
    pid_t pids[OBSERVE_MAX_PROCESSES];
};

/* Adds all that descend from a process. */
void observe_find_descendants(pid_t ancestor, struct observe_processes *processes);
/* Where there is too much to look at, that shows in `unknown_waits`. */
struct observation observe(const struct observe_processes *processes);
