#include "service/core/wakeup.h"
#include <sys/param.h>

#define SCRUB_DELAY_MS 2000      /* so that many deletions share one */
#define LONGEST_SLEEP_MS 3600000 /* in case the wall clock is set */

void wakeup_one(struct service *service, enum service_scheduler which, int64_t due_at)
{
    int64_t delay_ms = due_at - clock_wall_ms();

    if (due_at != CLOCK_NEVER)
        worker_wake_at(&service->schedulers[which].worker,
                       delay_ms > 0 ? clock_mono_ms() + MIN(delay_ms, LONGEST_SLEEP_MS) : 0);
}

void wakeup_all(struct service *service, int64_t due_at)
{
    for (enum service_scheduler which = 0; which < SERVICE_SCHEDULERS; which++)
        wakeup_one(service, which, due_at);
}

void wakeup_for_scrub(struct service *service)
{
    int64_t none = CLOCK_NEVER, due_at = clock_wall_ms() + SCRUB_DELAY_MS;

    if (atomic_compare_exchange_strong(&service->scrub_at, &none, due_at))
        wakeup_one(service, SERVICE_FILES, due_at);
}
