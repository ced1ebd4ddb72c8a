/*
 * A snapshot of an E2B sandbox outlives it, and new ones can be made from it. Its table is
 * `moulds`. It is kept as a conversation with nothing but one snapshot, so it has an owner and
 * counts as storage. Its row is that conversation's, with its `name`.
 */
#pragma once

#include "alcove/service/core/caller.h"
#include "alcove/service/core/service.h"
#include "alcove/service/e2b/e2b_sandbox.h"
#include "alcove/service/tenancy/conversation.h"

/* `name` may be NULL. */
int e2b_snapshot_take(struct service *service, const struct caller *caller,
                      const struct e2b_sandbox *e2b, const char *name, char id[ID_SIZE],
                      struct error *err);
/* By its id, or else the newest of this name that is the caller's user's, or nobody's. */
struct conversation *e2b_snapshot_find(struct db *db, const struct caller *caller, const char *id,
                                       struct error *err);
/* Newest first. `source` and `name` may be NULL, and `after` is a serial or 0. */
json_t *e2b_snapshot_list(struct db *db, const struct caller *caller, const char *source,
                          const char *name, int64_t after, int most, struct error *err);
int e2b_snapshot_delete(struct service *service, const struct caller *caller, const char *id,
                        struct error *err);
