/* Finding the daemon's own cgroup, and making and removing the tree beneath it. */
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "alcove/base/clock.h"
#include "alcove/base/fs.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "root/isolation/cgroup.h"

#define MOUNT_POINT "/sys/fs/cgroup"
#define CONTROLLERS "+cpu +memory +pids"
#define SCOPE_VARIABLE "ALCOVE_IN_SCOPE"
#define PRUNE_WAIT_MS 30000
#define LIST_MAX (4 << 20)

static const char *const v1_names[CGROUP_CONTROLLERS] = {
    [CGROUP_FREEZER] = "freezer", [CGROUP_MEMORY] = "memory",   [CGROUP_PIDS] = "pids",
    [CGROUP_CPU] = "cpu",         [CGROUP_CPUACCT] = "cpuacct",
};

/* The path in this process's line of /proc/self/cgroup. The controller of v2 is "". */
static char *listed_path(const char *listing, const char *controller)
{
    AUTO_FREE char *lines = mem_strdup(listing);

    for (char *rest = lines, *line; (line = strsep(&rest, "\n"));) {
        char *names;

        strsep(&line, ":");
        names = strsep(&line, ":");
        for (const char *name; line && (name = strsep(&names, ","));)
            if (text_equal(name, controller))
                return mem_strdup(line);
    }
    return NULL;
}

static bool contains_caller(const char *path, bool *alone)
{
    AUTO_FREE char *file = mem_printf("%s/cgroup.procs", path);
    AUTO_FREE char *own_line = mem_printf("\n%d\n", getpid());
    AUTO_BUF struct buf members = BUF_INIT(LIST_MAX);
    struct error err;

    buf_puts(&members, "\n");
    if (fs_read_file(AT_FDCWD, file, &members, &err) < 0)
        return false;
    *alone = text_equal(buf_text(&members), own_line);
    return strstr(buf_text(&members), own_line) != NULL;
}

static char *find_own(const char *listing, const char *controller, bool *alone)
{
    AUTO_FREE char *listed = listed_path(listing, controller);
    AUTO_FREE char *path = mem_printf(MOUNT_POINT "/%s%s", controller, listed ? listed : "");

    if (listed && contains_caller(path, alone))
        return TAKE(path);
    /* A container may have its own group mounted as the top. */
    free(path);
    path = mem_printf(MOUNT_POINT "/%s", controller);
    return listed && contains_caller(path, alone) ? TAKE(path) : NULL;
}

static int run_again_in_scope(struct error *err)
{
    static const char *const runner[] = {"systemd-run", "--scope",           "--quiet",
                                         "--collect",   "--property",        "Delegate=yes",
                                         "--property",  "TasksMax=infinity", "--"};
    AUTO_FREE char *program = realpath("/proc/self/exe", NULL);
    AUTO_BUF struct buf line = BUF_INIT(LIST_MAX);
    AUTO_FREE const char **argv = NULL;
    size_t count = COUNT_OF(runner);

    if (getenv(SCOPE_VARIABLE) || access("/run/systemd/system", F_OK) < 0 || !program)
        return error_internal(err, "Alcove needs a cgroup of its own, and shares this one with "
                                   "other processes. Start it as a systemd service with "
                                   "Delegate=yes, or as the only process of its container");
    if (fs_read_file(AT_FDCWD, "/proc/self/cmdline", &line, err) < 0)
        return -1;
    argv = mem_zero(count + line.length + 2, sizeof(*argv));
    memcpy(argv, runner, sizeof(runner));
    argv[count++] = program;
    for (size_t at = strlen(buf_text(&line)) + 1; at < line.length;
         at += strlen(line.data + at) + 1)
        argv[count++] = line.data + at;
    if (setenv(SCOPE_VARIABLE, "1", 1) == 0)
        execvp(argv[0], (char *const *)argv);
    return error_errno(err, "get a cgroup of its own from systemd-run");
}

static int claim_unified(const char *own, bool alone, struct error *err)
{
    AUTO_FD int dir = fs_open_dir(AT_FDCWD, own, err);
    AUTO_FD int leaf = -1;

    if (dir < 0)
        return -1;
    /* Only the host's top group lacks a type, and only it may hold processes beside groups. */
    if (faccessat(dir, "cgroup.type", F_OK, 0) == 0) {
        if (!alone)
            return run_again_in_scope(err);
        leaf = fs_make_dir(dir, "daemon", 0755, err);
        if (leaf < 0 || fs_set(leaf, "cgroup.procs", err, "0") < 0)
            return error_wrap(err, "the cgroup %s must be writable", own);
    }
    if (fs_set(dir, "cgroup.subtree_control", err, CONTROLLERS) < 0)
        return error_wrap(err,
                          "the cgroup %s must be given the cpu, memory and pids controllers "
                          "(under systemd, with Delegate=yes)",
                          own);
    return 0;
}

int cgroup_tree_find(struct cgroup_tree *tree, int state_dir, struct error *err)
{
    AUTO_BUF struct buf listing = BUF_INIT(LIST_MAX);
    struct statfs mounted;
    struct stat state;
    bool alone = false;

    if (statfs(MOUNT_POINT, &mounted) < 0)
        return error_errno(err, "cgroups must be mounted at " MOUNT_POINT);
    if (fstat(state_dir, &state) < 0)
        return error_errno(err, "examine the state directory");
    if (fs_read_file(AT_FDCWD, "/proc/self/cgroup", &listing, err) < 0)
        return -1;
    tree->unified = mounted.f_type == CGROUP2_SUPER_MAGIC;
    snprintf(tree->name, sizeof(tree->name), "alcove-%lx-%lx", state.st_dev, state.st_ino);
    for (int i = 0; i < CGROUP_CONTROLLERS; i++) {
        tree->own[i] = find_own(buf_text(&listing), tree->unified ? "" : v1_names[i], &alone);
        if (!tree->own[i])
            return error_internal(err,
                                  "no %s cgroup holds this process under " MOUNT_POINT
                                  ". Mount cgroup v2 there, or the v1 controllers cpu, cpuacct, "
                                  "freezer, memory and pids",
                                  v1_names[i]);
    }
    return tree->unified ? claim_unified(tree->own[0], alone, err) : 0;
}

void cgroup_tree_release(struct cgroup_tree *tree)
{
    for (int i = 0; i < CGROUP_CONTROLLERS; i++)
        free(TAKE(tree->own[i]));
}

/* One pass: thaws on the way down, since a frozen process on v1 does not die. */
static int prune_once(int parent, const char *name, struct error *err)
{
    AUTO(closedir) DIR *listing = fs_list(parent, name, err);
    struct error absent;
    int result = 0;

    if (!listing)
        return err->errnum == ENOENT ? 0 : -1;
    fs_set(dirfd(listing), "freezer.state", &absent, "THAWED");
    for (struct dirent *entry; (entry = fs_next(listing));)
        if (entry->d_type == DT_DIR && prune_once(dirfd(listing), entry->d_name, err) < 0)
            result = -1;
    if (unlinkat(parent, name, AT_REMOVEDIR) < 0 && errno != ENOENT)
        return error_errno(err, "remove the cgroup %s", name);
    return result;
}

int cgroup_tree_prune(int parent, const char *name, struct error *err)
{
    int64_t deadline = clock_mono_ms() + PRUNE_WAIT_MS;

    if (unlinkat(parent, name, AT_REMOVEDIR) == 0)
        return 0;
    while (prune_once(parent, name, err) < 0) {
        if (err->errnum != EBUSY || clock_mono_ms() > deadline)
            return -1;
        clock_sleep_ms(2);
    }
    return 0;
}

static char *tree_path(const struct cgroup_tree *tree, int controller)
{
    return mem_printf("%s/%s", tree->own[controller], tree->name);
}

static int prune_all(const struct cgroup_tree *tree, struct error *err)
{
    for (int i = 0; i < CGROUP_CONTROLLERS; i++) {
        AUTO_FREE char *path = tree_path(tree, i);

        if (cgroup_tree_prune(AT_FDCWD, path, err) < 0)
            return -1;
    }
    return 0;
}

static int join_unified(int dir, struct error *err)
{
    AUTO_FD int support = fs_make_dir(dir, "support", 0755, err);

    if (support < 0 || fs_set(dir, "cgroup.subtree_control", err, CONTROLLERS) < 0 ||
        fs_set(support, "cgroup.procs", err, "0") < 0)
        return -1;
    /*
     * To move a process, an init needs write access to the destination, which it has only in its
     * own sandbox's group, and to this file of the common ancestor, which takes no process itself.
     */
    if (fchmodat(dir, "cgroup.procs", 0666, 0) < 0)
        return error_errno(err, "delegate the cgroup");
    return 0;
}

int cgroup_tree_create(struct cgroup_tree *tree, struct error *err)
{
    if (prune_all(tree, err) < 0)
        return -1;
    for (int i = 0; i < CGROUP_CONTROLLERS; i++) {
        AUTO_FREE char *path = tree_path(tree, i);

        tree->dir[i] = fs_make_dir(AT_FDCWD, path, 0700, err);
        if (tree->dir[i] < 0) {
            struct error ignored;

            prune_all(tree, &ignored);
            return error_wrap(err, "cgroups must be writable");
        }
    }
    return tree->unified ? join_unified(tree->dir[0], err) : 0;
}

int cgroup_tree_remove(const struct cgroup_tree *tree, struct error *err)
{
    if (tree->unified && fs_set(tree->dir[0], "../daemon/cgroup.procs", err, "0") < 0 &&
        fs_set(tree->dir[0], "../cgroup.procs", err, "0") < 0)
        return -1;
    return prune_all(tree, err);
}
