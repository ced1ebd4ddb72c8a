/* Copying a disk as it is at one moment, whatever the daemon is doing with it. */
#pragma once

#include "alcove/backup/place.h"

/* A missing one leaves err->errnum ENOENT. */
int disks_copy(const struct place_set *state, const struct place_set *backup, const char *id,
               struct error *err);
