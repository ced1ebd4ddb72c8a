/* Which keys a skill needs, and which of them are set. */
#pragma once

#include "alcove/schema/page.h"
#include "alcove/service/core/service.h"

extern const struct field secret_required_key_fields[], secret_required_skill_fields[];

/* These fail if there is no such configuration, or the skill is not installed on it. */
struct config *secret_required_config(struct service *service, struct db *db, const char *workspace,
                                      const char *id, struct error *err);
json_t *secret_required_skill(struct db *db, const struct config *config, const char *name,
                              struct error *err);

/*
 * The `name` and `description` of each required key that has no value. `chosen` is from
 * secret_set_choose(), and `environment` has the variables that the run gets anyway.
 */
json_t *secret_required_missing(const json_t *skill, const json_t *chosen,
                                const json_t *environment);

struct secret_required_question {
    const char *workspace, *config;
    const char *user; /* empty to ask about the workspace's values alone */
};

/* These give the rows of a page: of one skill's keys, and of the skills with theirs. */
json_t *secret_required_list_keys(struct service *service,
                                  const struct secret_required_question *question,
                                  const char *skill, const struct page *page, struct error *err);
json_t *secret_required_list_skills(struct service *service,
                                    const struct secret_required_question *question,
                                    const struct page *page, struct error *err);
