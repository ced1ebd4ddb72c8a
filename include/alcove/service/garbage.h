/* Removing the blobs, disks, layers and archives that no row names. */
#pragma once

#include "alcove/service/service.h"

/* Those that rows have let go of. */
int garbage_collect(struct service *service, struct error *err);
/* Those that an earlier daemon made and never recorded. Safe while serving. */
int garbage_sweep(struct service *service, struct error *err);

/* A query for all that is not garbage: its `shelf` (backup/place.h), `id`, and whether it
 * `changes`. */
extern const char garbage_named_files[];
