/* Gives a root file system the shape that the launcher relies on. No process may be using it. */
#pragma once

#include <stdint.h>
#include <sys/stat.h>

#include "alcove/base/error.h"

#define ROOTFS_HOST_NAME "alcove"

/* On disk. The names of a file that has several each count for a part. */
int64_t rootfs_size_of(const struct stat *status);
int rootfs_check_depth(int depth, struct error *err);
/* Refuses a tree that is no root file system. Never follows a link out of the tree. */
int rootfs_normalise(int root, int64_t *size_bytes, struct error *err);
