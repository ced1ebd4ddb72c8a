/*
 * Bringing a sandbox to its conversation's skill set; one with no conversation takes that of its
 * configuration. These need the slot's lock held.
 */
#pragma once

#include "alcove/service/catalog/skill_set.h"
#include "alcove/service/slots/slot.h"

/* Gives the skill set that it should have. */
json_t *rollout_wanted(struct sandbox_slot *slot, const struct config *config, struct error *err);
/* Sets slot_skill_set(), and stops a sandbox that lies on other packages. */
int rollout_reconcile(struct sandbox_slot *slot, const struct config *config, struct error *err);
/* Has its running sandbox show the skills of slot_skill_set(). */
int rollout_show(struct sandbox_slot *slot, json_t *notices, struct error *err);
