/*
 * Paths that an administrator gives to root. An administrator is root, or the user who is running
 * this through sudo. `also` is one more user who may own a folder, but no link; or 0.
 */
#pragma once

#include <sys/types.h>

#include "alcove/base/error.h"

/*
 * Opens a folder, unless anybody else could have decided where the path leads. With a `mode`, makes
 * what is missing; without, that leaves err->errnum ENOENT. The folder itself may be anybody's.
 */
int trusted_open(const char *path, mode_t mode, uid_t also, struct error *err);
/* Fails unless only an administrator can write to the folder. */
int trusted_check_folder(int dir, const char *path, struct error *err);
