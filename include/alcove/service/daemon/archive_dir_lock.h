/*
 * Ties `workspace_dir` to one database. A daemon sweeps up the files there that its database does
 * not name, so with a new or another database it would delete them all.
 */
#pragma once

#include "alcove/store/db/db.h"

#define ARCHIVE_DIR_LOCK_MARK "owner"

/* Gives a descriptor, which keeps other daemons out for as long as it is open. */
int archive_dir_lock_folder(struct db *db, int dir, const char *path, struct error *err);
/* Unless a daemon is using the folder, leaves it to the next one that starts. */
int archive_dir_lock_remove(int dir, const char *path, struct error *err);
