/*
 * cgroups v1 and v2 behind one interface, always beneath the daemon's own cgroup:
 *
 *   OWN/daemon               v2 only: the server, since only leaves may hold processes
 *   OWN/alcove-X/support     v2 only: the launcher, keepers, inits and warm interpreters
 *   OWN/alcove-X/N           one sandbox: limited, counted and frozen as a whole
 *   OWN/alcove-X/N/run-M     one run, made by init, to be killed by (on v1, freezer only)
 */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

#include "alcove/base/msg.h"
#include "alcove/wire.h"

enum cgroup_controller {
    CGROUP_FREEZER,
    CGROUP_MEMORY,
    CGROUP_PIDS,
    CGROUP_CPU,
    CGROUP_CPUACCT,
    CGROUP_CONTROLLERS
};

/* On v2 all controllers have the same folder. */
struct cgroup_tree {
    bool unified;
    char name[48];
    char *own[CGROUP_CONTROLLERS];
    int dir[CGROUP_CONTROLLERS];
};

struct cgroup {
    const struct cgroup_tree *tree;
    char name[16];
    int dir[CGROUP_CONTROLLERS];
    struct wire_limits limits;
};

/* In the daemon, before the launcher is forked. `state_dir` gives the tree its name. */
int cgroup_tree_find(struct cgroup_tree *tree, int state_dir, struct error *err);
void cgroup_tree_release(struct cgroup_tree *tree);
/* In the launcher. First thaws and removes what a crash left behind. */
int cgroup_tree_create(struct cgroup_tree *tree, struct error *err);
int cgroup_tree_remove(const struct cgroup_tree *tree, struct error *err);
/* Thaws and removes a group and all below it, waiting for killed processes to go. */
int cgroup_tree_prune(int parent, const char *name, struct error *err);

/* A sandbox's group is named after its keeper. */
int cgroup_create(struct cgroup *group, const struct cgroup_tree *tree, pid_t keeper,
                  const struct wire_limits *limits, struct error *err);
/* The limit on memory is never lowered, since that would kill. */
int cgroup_limit(struct cgroup *group, const struct wire_limits *limits, struct error *err);
int cgroup_remove(const struct cgroup_tree *tree, pid_t keeper, struct error *err);
/* Lets `owner` make groups for runs, and appends WIRE_FD_GROUPS and WIRE_FD_JOINS to `fds`. */
int cgroup_delegate(const struct cgroup *group, uid_t owner, struct msg_fds *fds,
                    struct error *err);
/* Returns once every process has stopped. */
int cgroup_freeze(const struct cgroup *group, struct error *err);
int cgroup_thaw(const struct cgroup *group, struct error *err);
/* Sets its weight against other sandboxes to an eighth, or back. */
int cgroup_lower_weight(const struct cgroup *group, bool lowered, struct error *err);
/* Unless `thorough`, only how often the limits were hit. */
int cgroup_usage(const struct cgroup *group, bool thorough, struct wire_usage *usage,
                 struct error *err);
/* Slower, as the kernel gathers its statistics for it. */
int cgroup_cached(const struct cgroup *group, uint64_t *bytes, struct error *err);
