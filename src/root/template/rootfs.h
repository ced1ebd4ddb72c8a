/* Gives a root file system the shape that the launcher relies on. No process may be using it. */
#pragma once

#include <stdint.h>

#include "alcove/base/error.h"

#define ROOTFS_HOST_NAME "alcove"

/* Refuses a tree that is no root file system. Never follows a link out of the tree. */
int rootfs_normalise(int root, int64_t *size_bytes, struct error *err);
