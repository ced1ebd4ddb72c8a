/*
 * A series is the snapshots of one conversation, which share the blocks that are equal. Their ids
 * end alike (WIRE_SERIES_AT), and its folder among the disks has that end after zeros. In it are:
 *
 *   blocks   the blocks of all of them, in any order
 *   ID       for each snapshot, a map: where in `blocks` each part of its disk is
 *
 * A map never changes, nor does a block that a map names. Any snapshot can be deleted.
 */
#pragma once

#include "alcove/wire.h"

#define SERIES_BLOCKS "blocks"

/*
 * Adds the disk that is open as `source` as request->target, durably, and sets `new_bytes`. If that
 * is more than request->room_bytes, nothing is added. Gives whether the disk changed meanwhile.
 */
int series_add(int disks, int source, const struct wire_launcher_request *request,
               uint64_t *new_bytes, struct error *err);
/*
 * Makes the file `to` a snapshot's disk, and gives 0 if that must be checked before it is mounted.
 * Fails with ENOENT if there is no such snapshot.
 */
int series_restore(int disks, const char *id, int to, struct error *err);
/* Frees the blocks that only it had, and with the last one the series. A missing one is no error.
 */
int series_delete(int disks, const char *id, struct error *err);
