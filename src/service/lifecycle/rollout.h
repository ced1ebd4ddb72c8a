/*
 * Which image a conversation runs on, and bringing its sandbox there. A turn keeps the image of its
 * first run. A sandbox with no conversation takes the `image` of its configuration's document.
 */
#pragma once

#include "alcove/service/catalog/skill_set.h"
#include "alcove/service/slots/slot.h"

/*
 * The image for a run in this turn, which may be 0. `conversation` is its row, or NULL for a
 * one-shot.
 */
int rollout_choose(struct service *service, struct db *db, const json_t *conversation, int64_t turn,
                   const json_t *config, int64_t *image, struct error *err);
/* In the transaction that admits that run. */
int rollout_record(struct db *tx, const json_t *conversation, int64_t turn, int64_t image,
                   struct error *err);

/* The rest need the slot's lock held. This gives the image that it should have. */
json_t *rollout_wanted(struct sandbox_slot *slot, const json_t *config, struct error *err);
/* Sets slot->image, and stops a sandbox that lies on other packages. */
int rollout_reconcile(struct sandbox_slot *slot, const json_t *config, struct error *err);
/* Has its running sandbox show the skills of slot->image. */
int rollout_show(struct sandbox_slot *slot, json_t *notices, struct error *err);
