/* The skills that a conversation or an agent can use. Reading them works while code is off. */
#pragma once

#include "alcove/service/catalog/skill_set.h"
#include "alcove/service/tenancy/conversation.h"
#include "alcove/service/tenancy/resource.h"

extern const struct field skill_available_fields[], skill_available_whole_fields[];

/*
 * What the caller's next run would have: in the conversation with this row, or if that is NULL, as
 * a one-shot of the agent, which may be NULL too. The view points into the arguments.
 */
int skill_available_view(struct service *service, const struct caller *caller,
                         const struct conversation *conversation, const char *agent,
                         struct skill_set_view *view, struct error *err);
/* The rows of a page of skill_available_fields, or with no page all. `search` may be NULL. */
json_t *skill_available_list(struct db *db, const struct skill_set_view *view, const char *search,
                             const struct page *page, struct error *err);
/*
 * Gives the version as skill.h describes it, with its `layer` and its `path` in the sandbox; or
 * fails with `skill_not_available`. The name may be as a person would mention it: "@PDF Forms".
 */
json_t *skill_available_find(struct db *db, const struct skill_set_view *view, const char *name,
                             struct error *err);
/* The same as skill_available_whole_fields, which has the instructions. */
json_t *skill_available_read(struct db *db, const struct skill_set_view *view, const char *name,
                             struct error *err);
