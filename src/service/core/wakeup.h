/* Telling the schedulers when to look again. It may be done under any lock. */
#pragma once

#include "alcove/service/core/service.h"

#define WAKEUP_RETRY_MS 2000 /* after a failure */

/* No later than this time since the epoch. */
void wakeup_one(struct service *service, enum service_scheduler which, int64_t due_at);
void wakeup_all(struct service *service, int64_t due_at);
/* Conversations were deleted, and must go from the database's log too. */
void wakeup_for_scrub(struct service *service);
