/* One sandbox's cgroup: its limits, its counters and its freezer. */
#include "root/isolation/cgroup.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mount.h>

#include "alcove/base/clock.h"
#include "alcove/base/fs.h"

#define CPU_PERIOD_US 100000U
#define FREEZE_WAIT_MS 10000
#define FILE_MAX 4096

/* Where each figure of wire_usage stands: on v1, then on v2. */
static const struct counter {
    size_t offset;
    enum cgroup_controller controller;
    struct source {
        const char *file;
        const char *key; /* "" where the file holds one number */
        unsigned divisor;
    } in[2];
} counters[] = {
#define AT(member) offsetof(struct wire_usage, member)
    {AT(throttled_us),
     CGROUP_CPU,
     {{"cpu.stat", "throttled_time ", 1000}, {"cpu.stat", "throttled_usec ", 1}}},
    {AT(memory_kills),
     CGROUP_MEMORY,
     {{"memory.oom_control", "oom_kill ", 1}, {"memory.events", "oom_kill ", 1}}},
    {AT(refused_forks), CGROUP_PIDS, {{"pids.events", "max ", 1}, {"pids.events", "max ", 1}}},
#define LIMIT_COUNTERS 3 /* those above, which every run asks for twice */
    {AT(cpu_us), CGROUP_CPUACCT, {{"cpuacct.usage", "", 1000}, {"cpu.stat", "usage_usec ", 1}}},
    {AT(memory_bytes),
     CGROUP_MEMORY,
     {{"memory.usage_in_bytes", "", 1}, {"memory.current", "", 1}}},
    {AT(processes), CGROUP_PIDS, {{"pids.current", "", 1}, {"pids.current", "", 1}}},
#undef AT
};

/* For what exists only on kernels that account for it, such as swap. */
static int set_if_present(int dir, const char *name, uint64_t value, struct error *err)
{
    if (fs_set(dir, name, err, "%" PRIu64, value) < 0 && err->errnum != ENOENT)
        return -1;
    return 0;
}

/* On v1 the limit on memory and swap together may never be the lower of the two. */
static int limit_memory(const struct cgroup *group, uint32_t memory_mb, struct error *err)
{
    uint64_t bytes = (uint64_t)memory_mb << 20;
    int memory = group->dir[CGROUP_MEMORY];

    if (group->tree->unified)
        return fs_set(memory, "memory.max", err, "%" PRIu64, bytes) < 0
                   ? -1
                   : set_if_present(memory, "memory.swap.max", 0, err);
    if ((group->limits.memory_mb &&
         set_if_present(memory, "memory.memsw.limit_in_bytes", bytes, err) < 0) ||
        fs_set(memory, "memory.limit_in_bytes", err, "%" PRIu64, bytes) < 0 ||
        fs_set(memory, "memory.swappiness", err, "0") < 0 ||
        set_if_present(memory, "memory.memsw.limit_in_bytes", bytes, err) < 0)
        return -1;
    return set_if_present(memory, "memory.kmem.tcp.limit_in_bytes", bytes, err);
}

static int limit_cpu(const struct cgroup *group, uint32_t cpu_milli, struct error *err)
{
    unsigned quota_us = cpu_milli * (CPU_PERIOD_US / 1000);

    if (group->tree->unified)
        return fs_set(group->dir[CGROUP_CPU], "cpu.max", err, "%u %u", quota_us, CPU_PERIOD_US);
    return fs_set(group->dir[CGROUP_CPU], "cpu.cfs_quota_us", err, "%u", quota_us);
}

int cgroup_limit(struct cgroup *group, const struct wire_limits *limits, struct error *err)
{
    struct wire_limits next = *limits;

    if (next.memory_mb < group->limits.memory_mb)
        next.memory_mb = group->limits.memory_mb;
    if (fs_set(group->dir[CGROUP_PIDS], "pids.max", err, "%u", next.processes) < 0 ||
        limit_memory(group, next.memory_mb, err) < 0 || limit_cpu(group, next.cpu_milli, err) < 0)
        return error_wrap(err, "set the limits");
    group->limits = next;
    return 0;
}

int cgroup_create(struct cgroup *group, const struct cgroup_tree *tree, pid_t keeper,
                  const struct wire_limits *limits, struct error *err)
{
    group->tree = tree;
    snprintf(group->name, sizeof(group->name), "%d", keeper);
    for (int i = 0; i < CGROUP_CONTROLLERS; i++) {
        group->dir[i] = fs_make_dir(tree->dir[i], group->name, 0755, err);
        if (group->dir[i] < 0)
            return error_wrap(err, "make a cgroup");
    }
    return cgroup_limit(group, limits, err);
}

int cgroup_remove(const struct cgroup_tree *tree, pid_t keeper, struct error *err)
{
    char name[16];

    snprintf(name, sizeof(name), "%d", keeper);
    for (int i = 0; i < CGROUP_CONTROLLERS; i++)
        if (cgroup_tree_prune(tree->dir[i], name, err) < 0)
            return -1;
    return 0;
}

/* v1 lets a descriptor move its opener's processes, and one that root opened move any process. */
static int open_tasks(int dir, uid_t owner, struct error *err)
{
    AUTO_FD int tasks = -1;

    if (fchownat(dir, "tasks", owner, owner, 0) < 0 || seteuid(owner) < 0)
        return error_errno(err, "delegate the cgroup's tasks");
    tasks = openat(dir, "tasks", O_WRONLY | O_CLOEXEC);
    if (seteuid(0) < 0 || tasks < 0)
        return error_errno(err, "open the cgroup's tasks");
    return TAKE_FD(tasks);
}

int cgroup_delegate(const struct cgroup *group, uid_t owner, struct msg_fds *fds, struct error *err)
{
    int runs = group->dir[CGROUP_FREEZER];
    /* A mount of its own, so that ".." leads nowhere. The files that hold limits stay root's. */
    int fd = open_tree(runs, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH);

    if (fd >= 0)
        fds->fd[fds->count++] = fd;
    if (fd < 0 || fchown(runs, owner, owner) < 0)
        return error_errno(err, "delegate the cgroup");
    for (int i = CGROUP_FREEZER + 1; !group->tree->unified && i < CGROUP_CONTROLLERS; i++) {
        fd = open_tasks(group->dir[i], owner, err);
        if (fd < 0)
            return -1;
        fds->fd[fds->count++] = fd;
    }
    return 0;
}

/* Gives what follows `key` at the start of a line of the file, in `text`. */
static const char *read_value(int dir, const char *file, const char *key, struct buf *text,
                              struct error *err)
{
    size_t length = strlen(key);

    if (fs_read_file(dir, file, text, err) < 0)
        return NULL;
    for (const char *line = buf_text(text); line; line = strchr(line, '\n')) {
        line += *line == '\n';
        if (strncmp(line, key, length) == 0)
            return line + length;
    }
    return error_null(
        error_set(err, ERROR_INTERNAL, "internal_error", "%s has no \"%s\"", file, key));
}

static int set_frozen(const struct cgroup *group, bool frozen, struct error *err)
{
    int dir = group->dir[CGROUP_FREEZER];

    if (group->tree->unified)
        return fs_set(dir, "cgroup.freeze", err, "%d", frozen);
    return fs_set(dir, "freezer.state", err, "%s", frozen ? "FROZEN" : "THAWED");
}

static bool is_frozen(const struct cgroup *group)
{
    AUTO_BUF struct buf text = BUF_INIT(FILE_MAX);
    bool unified = group->tree->unified;
    struct error not_yet;

    return read_value(group->dir[CGROUP_FREEZER], unified ? "cgroup.events" : "freezer.state",
                      unified ? "frozen 1" : "FROZEN", &text, &not_yet) != NULL;
}

int cgroup_freeze(const struct cgroup *group, struct error *err)
{
    int64_t deadline = clock_mono_ms() + FREEZE_WAIT_MS;

    /* On v1, asking again catches a process that could not be stopped the time before. */
    while (set_frozen(group, true, err) == 0) {
        if (is_frozen(group))
            return 0;
        if (clock_mono_ms() > deadline)
            return cgroup_thaw(group, err) < 0
                       ? -1
                       : error_set(err, ERROR_UNAVAILABLE, "sandbox_busy",
                                   "the sandbox's processes did not stop in time; try again");
        clock_sleep_ms(1);
    }
    return -1;
}

int cgroup_thaw(const struct cgroup *group, struct error *err)
{
    return set_frozen(group, false, err);
}

/* No lower, since its processes may hold locks of the kernel that others are waiting for. */
int cgroup_lower_weight(const struct cgroup *group, bool lowered, struct error *err)
{
    const unsigned usual = group->tree->unified ? 100 : 1024;

    return fs_set(group->dir[CGROUP_CPU], group->tree->unified ? "cpu.weight" : "cpu.shares", err,
                  "%u", lowered ? usual / 8 : usual);
}

int cgroup_usage(const struct cgroup *group, bool thorough, struct wire_usage *usage,
                 struct error *err)
{
    for (size_t i = 0; i < (thorough ? COUNT_OF(counters) : LIMIT_COUNTERS); i++) {
        const struct source *source = &counters[i].in[group->tree->unified];
        AUTO_BUF struct buf text = BUF_INIT(FILE_MAX);
        const char *found =
            read_value(group->dir[counters[i].controller], source->file, source->key, &text, err);
        uint64_t value;

        if (!found)
            return -1;
        value = strtoull(found, NULL, 10) / source->divisor;
        memcpy((char *)usage + counters[i].offset, &value, sizeof(value));
    }
    return 0;
}

int cgroup_cached(const struct cgroup *group, uint64_t *bytes, struct error *err)
{
    static const char *const lists[] = {"\nactive_file ", "\ninactive_file "};
    AUTO_BUF struct buf text = BUF_INIT(4 * (size_t)FILE_MAX);

    if (fs_read_file(group->dir[CGROUP_MEMORY], "memory.stat", &text, err) < 0)
        return -1;
    *bytes = 0;
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        const char *found = strstr(buf_text(&text), lists[i]);

        *bytes += found ? strtoull(found + strlen(lists[i]), NULL, 10) : 0;
    }
    return 0;
}
