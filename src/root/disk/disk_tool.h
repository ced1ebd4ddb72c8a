/*
 * Runs a program on a disk. A damaged disk can make it read what sandboxed code wrote as if it were
 * metadata, so it runs as a user that owns nothing else, with no network and no other process.
 */
#pragma once

#include <stdint.h>

#include "alcove/base/error.h"

/* How its arguments name the disk. */
#define DISK_TOOL_FILE "/proc/self/fd/0"

/* Gives its exit status. Fails with `disk_unchecked` if it was killed, or took too long. */
int disk_tool_run(int disk, const char *const *argv, int64_t limit_ms, struct error *err);
