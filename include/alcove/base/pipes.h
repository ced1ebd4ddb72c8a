/* The pipes of a program's standard streams. */
#pragma once

#include <stdbool.h>

#include "alcove/base/msg.h"

/* Makes one: `ours` does not block, and the program's end is added to `theirs`. */
int pipes_add(bool to_program, int *ours, struct msg_fds *theirs, struct error *err);

/*
 * Given the reading ends, after the program's exit: waits some milliseconds for writers that end
 * with it, such as a filter. It returns at once if there are none. An end may be -1.
 */
void pipes_await_close(const int ends[2]);
