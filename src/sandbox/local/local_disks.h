/* The local driver's disks and snapshots, which the launcher keeps. These are operations of
 * driver_ops. */
#pragma once

#include "alcove/sandbox/driver.h"

int local_disks_duplicate(struct driver *driver, struct sandbox_copy *copy, struct error *err);
int local_disks_delete(struct driver *driver, const char *disk, struct error *err);
bool local_disks_has(struct driver *driver, const char *disk);
uint64_t local_disks_bytes(struct driver *driver, const char *disk);
json_t *local_disks_list_old(struct driver *driver, struct error *err);
int64_t local_disks_stamp(struct sandbox *sandbox);
int local_disks_keep(struct sandbox *sandbox, struct error *err);
