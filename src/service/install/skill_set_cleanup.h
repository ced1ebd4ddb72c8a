/* Deleting the outdated skill sets that nothing uses. */
#pragma once

#include "alcove/base/error.h"
#include "alcove/service/core/service.h"

/* Gives in *due_at when to try the others again. */
int skill_set_cleanup(struct service *service, int64_t *due_at, struct error *err);
