#include "service/slots/activity.h"
#include "service/slots/slot_private.h"

#include <math.h>
#include <sys/param.h>

/* Of one core, or of the sandbox's limit if that is less. A server that only polls stays below. */
#define BUSY_SHARE 0.01
/* Over less time, a program that waits for a core could be taken for one that sleeps. */
#define SHORTEST_PERIOD_MS 1000

/* The latest time for which computing counts as use. */
static int64_t last_counted(const struct sandbox_slot *slot, int64_t rest_ms)
{
    return slot->called_at + slot->config->busy_ttl_ms - rest_ms;
}

/* The first period is the second half of the idle time, which leaves a server's start out. */
int64_t activity_due_at(const struct sandbox_slot *slot, int64_t rest_ms)
{
    if (slot->paused || slot->load.is_idle || slot->used_at >= last_counted(slot, rest_ms))
        return 0;
    if (!slot->load.since)
        return slot->used_at + rest_ms / 2;
    return MAX(slot->used_at + rest_ms, slot->load.since + SHORTEST_PERIOD_MS);
}

static bool has_computed(const struct config *config, const struct slot_load *before,
                         uint64_t cpu_us, int64_t now)
{
    double cores = fmin(config->resources.cpu_cores, 1);
    double period_us = (double)(now - before->since) * 1000;

    return (double)cpu_us - (double)before->cpu_us >= period_us * cores * BUSY_SHARE;
}

bool activity_is_computing(struct service *service, int64_t conversation,
                           const struct config *config)
{
    AUTO(slot_unref) struct sandbox_slot *slot = slot_find(service, conversation);
    AUTO(sandbox_unref)
    struct sandbox *sandbox = slot ? slot_ref_sandbox(slot) : NULL;
    struct slot_load before = {.since = clock_wall_ms()};
    struct sandbox_activity seen;
    struct error gone; /* and then it computes nothing */

    if (!sandbox || sandbox->ops->activity(sandbox, &seen, &gone) < 0)
        return false;
    before.cpu_us = seen.cpu_us;
    clock_sleep_ms(SHORTEST_PERIOD_MS);
    return sandbox->ops->activity(sandbox, &seen, &gone) == 0 &&
           has_computed(config, &before, seen.cpu_us, clock_wall_ms());
}

static void record_activity(struct sandbox_slot *slot, const struct sandbox_activity *seen,
                            int64_t asked_at, int64_t rest_ms)
{
    LOCK(&slot->service->slots->lock);
    int64_t now = clock_wall_ms();
    bool is_first = !slot->load.since;
    bool is_idle = !seen->has_programs ||
                   (!is_first && !has_computed(slot->config, &slot->load, seen->cpu_us, now));

    if (slot->busy || slot->called_at >= asked_at) /* it was used meanwhile */
        return;
    if (!is_idle && !is_first)
        slot->used_at = MIN(now, last_counted(slot, rest_ms));
    slot->load = (struct slot_load){now, seen->cpu_us, is_idle};
}

void activity_measure(struct sandbox_slot *slot, int64_t rest_ms)
{
    struct sandbox *sandbox = slot->sandbox;
    struct sandbox_activity seen = {0};
    int64_t asked_at = clock_wall_ms();
    struct error gone; /* and then it computes nothing */

    sandbox->ops->activity(sandbox, &seen, &gone);
    record_activity(slot, &seen, asked_at, rest_ms);
}
