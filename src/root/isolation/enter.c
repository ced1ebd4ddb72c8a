/*
 * This runs in the process that becomes init. It starts as pid 1 of new user and pid namespaces,
 * with every capability there and none on the host. The keeper, which is root on the host, prepares
 * the mounts meanwhile. Any step that fails ends the launch.
 */
#include "root/isolation/enter.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "alcove/base/clock.h"
#include "alcove/base/fs.h"
#include "alcove/base/mem.h"
#include "root/isolation/mounts.h"
#include "root/isolation/network.h"
#include "root/isolation/userns.h"

#define HOST_NAME "alcove"
#define PLAIN (MS_NOSUID | MS_NODEV | MS_NOEXEC)
#define FIRST_KEPT_FD 3
/* Even an empty file takes about 1 KB, which killing a process does not give back. */
#define SHM_FILES_PER_MB 256

/* Each is in the top folder, where code can't rename or replace what is mounted on. */
static const char *const mount_points[MOUNTS_PARTS] = {
    [MOUNTS_WORKSPACE] = "workspace",
    [MOUNTS_DEV] = "dev",
    [MOUNTS_SYS] = "sys",
    [MOUNTS_SCRIPTS] = &WIRE_SCRIPTS[1],
};

/* Files that only the host's root may read need no entry. */
static const char *const masked[] = {
    "proc/acpi",       "proc/asound",     "proc/bus",        "proc/scsi", /* the host's hardware */
    "proc/interrupts", "proc/irq",                           /* its activity, finely timed */
    "proc/cmdline",    "proc/bootconfig", "proc/kallsyms",   /* how its kernel was started */
    "proc/keys",       "proc/key-users",                     /* its keyrings */
    "proc/diskstats",  "proc/fs",         "proc/partitions", /* other sandboxes' disks */
    "proc/swaps",                                            /* a path of the host */
};

static int attach_parts(const struct msg_fds *parts, struct error *err)
{
    if (parts->count != MOUNTS_PARTS)
        return error_internal(err, "the mounts are incomplete");
    if (move_mount(parts->fd[MOUNTS_ROOT], "", AT_FDCWD, LAUNCHER_RUN_DIR "/root",
                   MOVE_MOUNT_F_EMPTY_PATH) < 0 ||
        fchdir(parts->fd[MOUNTS_ROOT]) < 0)
        return error_errno(err, "attach the root");
    for (int i = MOUNTS_ROOT + 1; i < MOUNTS_PARTS; i++)
        if (move_mount(parts->fd[i], "", AT_FDCWD, mount_points[i], MOVE_MOUNT_F_EMPTY_PATH) < 0)
            return error_errno(err, "attach /%s", mount_points[i]);
    return 0;
}

static int mount_new(const char *type, const char *const *options, unsigned attributes,
                     const char *at, struct error *err)
{
    AUTO_FD int mounted = mounts_new(type, options, MOUNT_ATTR_NOSUID | attributes, err);

    if (mounted < 0)
        return -1;
    if (move_mount(mounted, "", AT_FDCWD, at, MOVE_MOUNT_F_EMPTY_PATH) < 0)
        return error_errno(err, "attach /%s", at);
    return 0;
}

static int mount_private(uint32_t shm_mb, struct error *err)
{
    static const char *const proc[] = {"source=proc", NULL};
    static const char *const terminals[] = {"ptmxmode=0666", "mode=0620", "max=64", NULL};
    AUTO_FREE char *size = mem_printf("size=%um", shm_mb);
    AUTO_FREE char *files = mem_printf("nr_inodes=%u", shm_mb * SHM_FILES_PER_MB);
    const char *const shm[] = {size, files, "mode=1777", NULL};

    if (mount_new("proc", proc, MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC, "proc", err) < 0 ||
        mount_new("devpts", terminals, MOUNT_ATTR_NOEXEC, "dev/pts", err) < 0)
        return -1;
    return mount_new("tmpfs", shm, MOUNT_ATTR_NODEV, "dev/shm", err);
}

static int mask_proc(struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(masked); i++) {
        struct stat found;
        int examined = stat(masked[i], &found);

        if (examined < 0 && errno == ENOENT)
            continue;
        if (examined < 0 || mount(S_ISDIR(found.st_mode) ? "sys/empty" : "dev/null", masked[i],
                                  NULL, MS_BIND, NULL) < 0)
            return error_errno(err, "mask /%s", masked[i]);
    }
    if (mount("proc/sys", "proc/sys", NULL, MS_BIND, NULL) < 0 ||
        mount(NULL, "proc/sys", NULL, MS_BIND | MS_REMOUNT | MS_RDONLY | PLAIN, NULL) < 0)
        return error_errno(err, "protect /proc/sys");
    return 0;
}

int enter_root(const struct msg_fds *parts, uint32_t shm_mb, struct error *err)
{
    if (attach_parts(parts, err) < 0 || mount_private(shm_mb, err) < 0 || mask_proc(err) < 0)
        return -1;
    if (syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0 || chdir("/") < 0)
        return error_errno(err, "leave the host's file system");
    return 0;
}

int enter_close_descriptors(const struct msg_fds *keep, struct error *err)
{
    const int past_kept = FIRST_KEPT_FD + (int)keep->count;
    AUTO_FDS struct msg_fds moved = {0};
    AUTO_FD int null = open("/dev/null", O_RDWR | O_CLOEXEC);

    if (null < 0 || dup2(null, 0) < 0 || dup2(null, 1) < 0 || dup2(null, 2) < 0 ||
        close_range(FIRST_KEPT_FD, ~0U, CLOSE_RANGE_CLOEXEC) < 0)
        return error_errno(err, "close inherited descriptors");
    scope_close(&null);
    for (; moved.count < keep->count; moved.count++)
        if ((moved.fd[moved.count] = fcntl(keep->fd[moved.count], F_DUPFD_CLOEXEC, past_kept)) < 0)
            return error_errno(err, "move a descriptor");
    for (size_t i = 0; i < moved.count; i++)
        if (dup2(moved.fd[i], FIRST_KEPT_FD + (int)i) < 0)
            return error_errno(err, "move a descriptor");
    return 0;
}

static int make_namespaces(struct error *err)
{
    /* A run gets its cgroup namespace when it has joined its group. */
    if (unshare(CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS) < 0 ||
        mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
        sethostname(HOST_NAME, strlen(HOST_NAME)) < 0)
        return error_errno(err, "make the sandbox's namespaces");
    /* The filter refuses them too. */
    return fs_set(AT_FDCWD, "/proc/sys/user/max_user_namespaces", err, "0");
}

/* The keeper gets the sockets, and init keeps none of them. */
static int make_network(const struct enter_plan *plan, struct error *err)
{
    AUTO_FDS struct msg_fds fds = {0};
    struct network_sockets made;
    struct wire_reply done = {0};

    if (network_set_up(&made, err) < 0)
        return -1;
    fds = *MSG_FDS(made.listener, made.resolver, made.control);
    return msg_send(plan->control, &done, sizeof(done), &fds, CLOCK_NEVER, err);
}

/* Init has one capability more than runs, which keeps them from tracing it. */
static int run_init(const struct enter_plan *plan, struct error *err)
{
    static char *const argv[] = {"alcove-init", NULL}, *const environment[] = {NULL};
    int program = fcntl(plan->job->shared->init, F_DUPFD_CLOEXEC, FIRST_KEPT_FD + 1);

    if (privdrop_bound_capabilities(USERNS_RUN_CAPABILITIES | USERNS_CAP(SYS_ADMIN), err) < 0 ||
        enter_close_descriptors(MSG_FDS(plan->control), err) < 0)
        return -1;
    fexecve(program, argv, environment);
    return error_errno(err, "start init");
}

static int enter(const struct enter_plan *plan, struct error *err)
{
    AUTO_FDS struct msg_fds parts = {0};
    struct wire_reply go;

    if (make_namespaces(err) < 0 || make_network(plan, err) < 0 ||
        msg_receive(plan->control, &go, sizeof(go), &parts, CLOCK_NEVER, err) < 0 ||
        userns_become_root(err) < 0 ||
        enter_root(&parts, plan->job->request.limits.memory_mb / 2, err) < 0)
        return -1;
    msg_close_fds(&parts);
    return run_init(plan, err);
}

void enter_sandbox(void *argument)
{
    const struct enter_plan *plan = argument;
    struct wire_reply reply = {.outcome = WIRE_FAILED};
    struct error ignored;

    close(plan->keeper_end);
    close(plan->job->channel);
    enter(plan, &reply.error);
    msg_send(plan->control, &reply, sizeof(reply), NULL, CLOCK_NEVER, &ignored);
    _exit(1);
}
