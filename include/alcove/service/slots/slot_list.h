/* What system administrators see of all sandboxes, and of the host. */
#pragma once

#include "alcove/schema/page.h"
#include "alcove/service/core/service.h"

extern const struct field slot_list_sandbox_fields[], slot_list_capacity_fields[];

/* `filter` may have `workspace` and `state`. */
json_t *slot_list_sandboxes(struct service *service, const json_t *filter, const struct page *page,
                            struct error *err);
/* Of the host, with NULL. */
json_t *slot_list_capacity(struct service *service, const char *workspace, struct error *err);
