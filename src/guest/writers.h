/*
 * The files that the sandbox's programs have open for writing, by a descriptor or a mapping, as
 * /proc shows them. A lease would tell the same, but needs a capability on the host.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "alcove/base/buf.h"

/* Fills an empty buffer with those on this device. A program that is not dumpable goes unseen. */
void writers_find(dev_t device, struct buf *inodes);
bool writers_have(const struct buf *inodes, ino_t inode);
