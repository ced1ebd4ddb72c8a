/* The unprivileged identity of the serving process. */
#pragma once

#include "alcove/base/error.h"

/* Its user and group id. No account needs to exist; sandboxes get the ranges above it. */
#define PRIVDROP_ID 0x70000000

/*
 * Changes to `data_dir` and gives up root for good: no groups, no capabilities, no way to gain any,
 * and no core dumps or tracing. There must be only one thread.
 */
int privdrop_enter(int data_dir, struct error *err);
/*
 * The same for a command that works on a state directory's database, which is the serving user's
 * to write, so that root's privileges never get to read it. With `lock`, no daemon may be using it.
 */
int privdrop_enter_state(const char *path, int *lock, struct error *err);
