/* The space that snapshots take: counting what they share, and giving it up when it is short. */
#pragma once

#include "alcove/service/core/service.h"

/* After a snapshot with this disk was added or removed: its siblings' sizes add up again. */
int snapshot_space_recount(struct service *service, struct db *tx, const char *disk,
                           struct error *err);

/* These are about turns' snapshots, in one workspace or with NULL in any, but for the disk `kept`.
 */
int snapshot_space_expendable(struct service *service, const char *workspace, const char *kept,
                              int64_t *bytes, struct error *err);
/* Deletes the oldest of the user who stores most, and audits that. Gives 0 if there is none. */
int snapshot_space_evict(struct service *service, const char *workspace, const char *kept,
                         struct error *err);
