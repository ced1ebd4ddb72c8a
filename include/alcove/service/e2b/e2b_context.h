/*
 * An E2B sandbox's contexts, declared before their first cell as a row with `id`, `language` and
 * `cwd`; run_context.h has their processes.
 */
#pragma once

#include "alcove/sandbox/context.h"
#include "alcove/service/core/service.h"

/* Two are left for the cells that name none. */
#define E2B_CONTEXT_MAX_CONTEXTS (CONTEXT_MAX_PER_SANDBOX - 2)

json_t *e2b_context_add(struct db *db, int64_t serial, const char *language, const char *cwd,
                        struct error *err);
json_t *e2b_context_find(struct db *db, int64_t serial, const char *id, struct error *err);
json_t *e2b_context_list(struct db *db, int64_t serial, struct error *err);
/* Ends its process, if it has one. With `remove`, its row goes too. */
int e2b_context_end(struct service *service, int64_t serial, const char *id, bool remove,
                    struct error *err);
