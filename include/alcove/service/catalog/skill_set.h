/*
 * Skill sets: a configuration's installed skills at one moment, and the system packages that they
 * need. Each is known by a serial, and 0 is the template alone. It is handled as an object with:
 *
 *     serial
 *     packages, package_names    the layer of system packages and what is in it, or null
 *     template, base             the template that this layer lies on, and the driver's image of it
 *     skills                     the layers to show, by the skills' names
 */
#pragma once

#include "alcove/service/tenancy/conversation.h"

/* Whose skills are meant: all that are enabled, or those of them that the agent has. */
struct skill_set_view {
    const char *workspace;
    int64_t serial;
    struct reference agent;
};

int skill_set_current(struct db *db, int64_t config, int64_t *serial, struct error *err);
/* Without `skills`. */
json_t *skill_set_load_base(struct db *db, int64_t serial, struct error *err);
json_t *skill_set_load(struct db *db, const struct skill_set_view *view, struct error *err);
/* Rows of `name`, `layer` and the serial of the `version`, by name. */
json_t *skill_set_skills(struct db *db, const struct skill_set_view *view, struct error *err);
/* What a sandbox of this configuration can use of the set, which may be NULL. */
struct sandbox_packages skill_set_packages(const json_t *set, const struct config *config);
/* The system packages that its skills need, but for one installation's, together with `more`. */
json_t *skill_set_package_names(struct db *db, int64_t serial, int64_t but, const json_t *more,
                                struct error *err);

/* How the next set differs from the current one. */
struct skill_set_change {
    const char *workspace;
    int64_t config;
    int64_t installation, version; /* 0 if no skill changes */
    struct sandbox_layer skill;
    json_t *skill_packages;
    json_t *base; /* in place of the current set's `packages` and their facts; or NULL */
    struct sandbox_layer packages; /* the layer that `base` names, if it is new */
};

int skill_set_publish(struct db *tx, const struct skill_set_change *change, struct error *err);

/*
 * The set for a run in this turn, which may be 0. A turn keeps that of its first run.
 * `conversation` is its row, or NULL for a one-shot.
 */
int skill_set_choose(struct service *service, struct db *db,
                     const struct conversation *conversation, int64_t turn,
                     const struct config *config, int64_t *set, struct error *err);
/* In the transaction that admits that run. */
int skill_set_record_choice(struct db *tx, const struct conversation *conversation, int64_t turn,
                            int64_t set, struct error *err);
