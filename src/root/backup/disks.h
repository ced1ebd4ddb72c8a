/* Copying a disk as it is at one moment, whatever the daemon is doing with it. */
#pragma once

#include "root/backup/dirs.h"

/* A missing one leaves err->errnum ENOENT. */
int disks_copy(const struct dirs *state, const struct dirs *backup, const char *id,
               struct error *err);

/* Whether the id is that of a snapshot in a series (root/disk/series.h) that either end has. */
bool disks_is_in_series(const struct dirs *state, const struct dirs *backup, const char *id);
bool disks_has_snapshot(const struct dirs *dirs, const char *id);
/* Deletes the snapshots of the backup's series that are no keys of `kept`. */
int disks_prune_series(const struct dirs *backup, const char *series, const json_t *kept,
                       struct error *err);
