/* Which skill set a run gets. A turn keeps that of its first run. */
#pragma once

#include "alcove/base/error.h"
#include "alcove/service/core/service.h"
#include "alcove/service/tenancy/conversation.h"

/*
 * The set for a run in this turn, which may be 0. `conversation` is its row, or NULL for a
 * one-shot.
 */
int skill_set_choice_make(struct service *service, struct db *db,
                          const struct conversation *conversation, int64_t turn,
                          const struct config *config, int64_t *set, struct error *err);
/* In the transaction that admits that run. */
int skill_set_choice_record(struct db *tx, const struct conversation *conversation, int64_t turn,
                            int64_t set, struct error *err);
