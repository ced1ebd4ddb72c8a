/* Snapshots and forks, for chats that branch or regenerate. */
#pragma once

#include "alcove/schema/page.h"
#include "alcove/service/core/caller.h"
#include "alcove/service/slots/slot.h"
#include "alcove/service/tenancy/conversation.h"

#define SNAPSHOT_MAX_PER_CONVERSATION 100

extern const struct field snapshot_fields[];

/* Gives it as the API shows it. One that is taken for a turn makes room by the oldest such. */
json_t *snapshot_take(struct service *service, const struct conversation *conversation,
                      const char *name, const char *turn, struct error *err);
/*
 * For the monitor. Where turns take snapshots, a large disk is copied ahead once it is idle, so
 * that the next turn's snapshot has little left to do.
 */
void snapshot_copy_ahead(struct sandbox_slot *slot);
json_t *snapshot_get(struct db *db, int64_t conversation, const char *id, struct error *err);
json_t *snapshot_list(struct db *db, int64_t conversation, const struct page *page,
                      struct error *err);
int snapshot_delete(struct service *service, const struct conversation *conversation,
                    const char *id, struct error *err);
/* Refused during a foreground run. Background runs are interrupted. */
int snapshot_restore(struct service *service, const struct conversation *conversation,
                     const char *id, struct error *err);

/* Makes the conversation `id` from this one as it is, or as it was in `snapshot` if given. */
struct snapshot_fork {
    const char *id, *snapshot;
    int (*also)(void *data, struct db *tx, struct error *err); /* in its transaction */
    void *data;
};

int snapshot_fork(struct service *service, const struct caller *caller,
                  const struct conversation *conversation, const struct snapshot_fork *params,
                  struct error *err);
