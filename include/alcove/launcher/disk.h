/* A sandbox's disk: one sparse ext4 file, named by an id. Holding its flock gives the right to it.
 */
#pragma once

#include <stdint.h>

#include "alcove/base/error.h"

/* These give a locked descriptor. disk_open() first repairs a disk that may need it. */
int disk_create(int disks, const char *id, uint32_t size_mb, struct error *err);
int disk_open(int disks, const char *id, struct error *err);
/* Has the next disk_open() repair it. This needs no space. */
void disk_distrust(int disk);

/* Gives a mount that is not attached anywhere. The loop device goes with the mount and `device`. */
int disk_mount(int disk, int *device, struct error *err);
/* Fails, with errno set, if a write to the device has since the last call. It flushes nothing. */
int disk_check_writes(int device);

/* Makes a durable copy, at a cost that follows the data written. */
int disk_copy(int disks, int disk, const char *target, struct error *err);
/* A missing disk is no error. */
int disk_delete(int disks, const char *id, struct error *err);
