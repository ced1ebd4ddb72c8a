#include "root/isolation/cpu_weight.h"

#include "alcove/base/clock.h"

#define WINDOW_MS 500
/* Of one core. It is low, since among many busy sandboxes each gets little. */
#define BUSY_PERCENT 2

static int set_lowered(struct cpu_weight *weight, const struct cgroup *group, bool lowered,
                       struct error *err)
{
    if (weight->lowered != lowered && cgroup_lower_weight(group, lowered, err) < 0)
        return -1;
    weight->lowered = lowered;
    return 0;
}

int cpu_weight_restore(struct cpu_weight *weight, const struct cgroup *group, struct error *err)
{
    weight->since_ms = 0;
    return set_lowered(weight, group, false, err);
}

/* One that gets next to nothing at a low weight looks idle, and so has it restored. */
int cpu_weight_update(struct cpu_weight *weight, const struct cgroup *group, uint64_t cpu_us,
                      struct error *err)
{
    int64_t now = clock_mono_ms(), passed_ms = now - weight->since_ms;
    bool busy = weight->since_ms &&
                cpu_us - weight->cpu_us >= (uint64_t)passed_ms * (1000 * BUSY_PERCENT / 100);

    if (weight->since_ms && passed_ms < WINDOW_MS)
        return 0;
    weight->since_ms = now;
    weight->cpu_us = cpu_us;
    return set_lowered(weight, group, busy, err);
}
