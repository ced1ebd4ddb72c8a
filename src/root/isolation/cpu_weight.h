/*
 * A sandbox that has kept the processors busy since its last call weighs less than those that have
 * not, so that a short run does not queue behind long ones. It loses nothing while there is time to
 * spare, and all such sandboxes share alike.
 */
#pragma once

#include "root/isolation/cgroup.h"

struct cpu_weight {
    bool lowered;
    int64_t since_ms; /* when `cpu_us` was read, or 0 */
    uint64_t cpu_us;
};

/* A run begins or ends. */
int cpu_weight_restore(struct cpu_weight *weight, const struct cgroup *group, struct error *err);
/* Takes each measurement of the time that the sandbox has used. */
int cpu_weight_update(struct cpu_weight *weight, const struct cgroup *group, uint64_t cpu_us,
                      struct error *err);
