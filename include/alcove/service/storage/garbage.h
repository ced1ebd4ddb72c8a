/* Removing the blobs, disks, layers and archives that no row names. */
#pragma once

#include "alcove/service/core/service.h"

/* All that rows have let go of. Any of it can take long, so only the scheduler does this. */
int garbage_collect(struct service *service, struct error *err);
/* One of those, for a caller that needs its space. */
int garbage_collect_one(struct service *service, const char *id, struct error *err);

/* What one transaction let go of, so that a deletion waits for its own things alone. */
struct garbage_batch {
    struct service *service;
    int64_t after, last;   /* serials in the table */
    json_t *conversations; /* the serials of those that were deleted */
};

#define AUTO_GARBAGE __attribute__((cleanup(garbage_release)))

/* In place of db_begin(), and of a durable db_commit(). */
struct db *garbage_begin(struct service *service, struct garbage_batch *batch, struct error *err);
int garbage_commit(struct db *tx, struct garbage_batch *batch, struct error *err);
/*
 * Removes its files, once the sandboxes of its conversations have ended. What can't be removed now
 * is logged and left to the scheduler, so the failure matters only to a caller that needs the
 * space.
 */
int garbage_collect_batch(const struct garbage_batch *batch, struct error *err);
void garbage_release(struct garbage_batch *batch);

/* Those that an earlier daemon made and never recorded. Safe while serving. */
int garbage_sweep(struct service *service, struct error *err);

/* A query for all that is not garbage: its `shelf` (root/backup/dirs.h), `id`, and whether it
 * `changes`. */
extern const char garbage_named_files[];
