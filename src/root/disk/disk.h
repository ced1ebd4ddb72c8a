/*
 * A sandbox's disk: one sparse file with ext4 in it, named by an id. Holding its flock gives the
 * right to change it.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "alcove/base/error.h"

/* These give a locked descriptor. disk_open() repairs a disk that may need it, and grows it. */
int disk_create(int disks, const char *id, uint32_t size_mb, struct error *err);
int disk_open(int disks, const char *id, uint32_t size_mb, struct error *err);
/* For disk_copy() to write to: an empty file, or what an earlier copy left. */
int disk_open_copy(int disks, const char *id, struct error *err);
/* A missing disk is no error. */
int disk_delete(int disks, const char *id, struct error *err);
/* With no worker running: removes the blank disks and the drafts that earlier launchers made. */
void disk_remove_leftovers(int disks);

/* Has the next disk_open() check all of it. This needs no space. */
void disk_set_needs_check(int disk);
/* Makes it durable, and then takes that mark off. */
int disk_clear_needs_check(int disk, struct error *err);
bool disk_needs_check(int disk);
/* If this holds, any later write gives it another stamp (wire.h). */
bool disk_has_stamp(int disk, int64_t stamp);

/* Makes the file `to` equal to `from`, by writing what differs. Nothing is synced. */
int disk_copy(int from, int to, struct error *err);
