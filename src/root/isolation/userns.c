#include "root/isolation/userns.h"

#include <fcntl.h>
#include <linux/securebits.h>
#include <sched.h>
#include <signal.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "alcove/base/clock.h"
#include "alcove/base/fs.h"
#include "alcove/base/mem.h"

#define OOM_SCORE 500

struct limit {
    int resource;
    rlim_t value;
};

/* Taken by a namespace when it is made, as the limit on all its ids together. */
static const struct limit sandbox_shares[] = {
    {RLIMIT_SIGPENDING, 2048},
    {RLIMIT_MSGQUEUE, 128 << 10},
    {RLIMIT_MEMLOCK, 1 << 20},
};

static const struct limit process_limits[] = {
    {RLIMIT_NOFILE, 16384},
    {RLIMIT_CORE, 1},   /* unlike 0, this also keeps dumps from a core handler on the host */
    {RLIMIT_RTPRIO, 0}, /* the CPU limit does not hold for a real-time process */
    {RLIMIT_NICE, 0},
};

/* Set in a parent namespace, where each sandbox counts as one user. */
static const struct {
    const char *name;
    unsigned value;
} parent_quotas[] = {
    {"/proc/sys/user/max_inotify_instances", 16},
    {"/proc/sys/user/max_inotify_watches", 32768},
};

struct child_report {
    pid_t result;
    struct error error;
};

static int lower_limits(const struct limit *limits, size_t count, struct error *err)
{
    for (size_t i = 0; i < count; i++) {
        struct rlimit limit;

        if (getrlimit(limits[i].resource, &limit) < 0)
            return error_errno(err, "read a resource limit");
        if (limit.rlim_max > limits[i].value)
            limit.rlim_max = limits[i].value;
        limit.rlim_cur = limit.rlim_max;
        if (setrlimit(limits[i].resource, &limit) < 0)
            return error_errno(err, "set a resource limit");
    }
    return 0;
}

int userns_raise_oom_score(struct error *err)
{
    return fs_set(AT_FDCWD, "/proc/self/oom_score_adj", err, "%d", OOM_SCORE);
}

int userns_claim_range(int lock_file, uid_t *first, struct error *err)
{
    uint32_t start;

    id_random(&start, sizeof(start));
    for (uint32_t tried = 0; tried < WIRE_RANGES; tried++) {
        uint32_t range = 1 + (start % WIRE_RANGES + tried) % WIRE_RANGES;
        struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = range, .l_len = 1};

        if (fcntl(lock_file, F_SETLK, &lock) == 0) {
            *first = WIRE_SERVER_ID + range * WIRE_RANGE_SIZE;
            return 0;
        }
        if (errno != EAGAIN && errno != EACCES)
            return error_errno(err, "claim a range of ids");
    }
    return error_set(err, ERROR_UNAVAILABLE, "no_capacity", "this host has %u live sandboxes",
                     WIRE_RANGES);
}

/*
 * Takes the ids that will own a new namespace. Capabilities stay, for hosts that let only the
 * privileged make one, as Ubuntu does, and so does root's access to files, for the /proc files of
 * processes that are not dumpable. They must not be: that is what keeps a warm interpreter out of
 * them.
 */
static int become_owner(uid_t id, struct error *err)
{
    if (prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP) < 0 || privdrop_set_ids(id) < 0)
        return error_errno(err, "take the id %u, which the host must leave to Alcove", id);
    setfsuid(0);
    return prctl(PR_SET_DUMPABLE, 0) < 0 ? error_errno(err, "become undumpable") : 0;
}

static int write_maps(pid_t pid, const char *map, struct error *err)
{
    AUTO_FREE char *users = mem_printf("/proc/%d/uid_map", pid);
    AUTO_FREE char *groups = mem_printf("/proc/%d/gid_map", pid);

    if (fs_set(AT_FDCWD, users, err, "%s", map) < 0 || fs_set(AT_FDCWD, groups, err, "%s", map) < 0)
        return error_wrap(err, "map ids");
    return 0;
}

static int make_parent(struct error *err)
{
    if (become_owner(PRIVDROP_WARM_ID, err) < 0)
        return -1;
    if (unshare(CLONE_NEWUSER) < 0)
        return error_errno(err, "make a user namespace");
    for (size_t i = 0; i < COUNT_OF(parent_quotas); i++)
        if (fs_set(AT_FDCWD, parent_quotas[i].name, err, "%u", parent_quotas[i].value) < 0)
            return -1;
    return 0;
}

/* In a short-lived child: reports, and exits once the parent has closed its end. */
static _Noreturn void report_and_exit(int socket, struct child_report *report)
{
    struct error ended;

    if (msg_send(socket, report, sizeof(*report), NULL, CLOCK_NEVER, &ended) == 0)
        msg_receive(socket, report, sizeof(*report), NULL, CLOCK_NEVER, &ended);
    _exit(0);
}

/* Gives 0 in the child. Each side keeps its own end in *socket. */
static pid_t fork_reporter(int *socket, struct error *err)
{
    AUTO_FD int parent_end = -1, child_end = -1;
    pid_t pid;

    if (msg_pair(&parent_end, &child_end, err) < 0)
        return -1;
    pid = _Fork();
    if (pid < 0)
        return error_errno(err, "fork");
    *socket = pid ? TAKE_FD(parent_end) : TAKE_FD(child_end);
    return pid;
}

static pid_t await_report(int socket, struct error *err)
{
    struct child_report report;

    if (msg_receive(socket, &report, sizeof(report), NULL, CLOCK_NEVER, err) < 0)
        return -1;
    if (report.result < 0)
        *err = report.error;
    return report.result;
}

static int map_and_open_parent(pid_t pid, struct error *err)
{
    AUTO_FREE char *path = mem_printf("/proc/%d/ns/user", pid);
    AUTO_FREE char *map =
        mem_printf("0 %u 1\n%u %u %u\n", PRIVDROP_WARM_ID, WIRE_RANGE_SIZE,
                   WIRE_SERVER_ID + WIRE_RANGE_SIZE, WIRE_RANGES * WIRE_RANGE_SIZE);
    int parent_userns;

    if (write_maps(pid, map, err) < 0)
        return -1;
    parent_userns = open(path, O_RDONLY | O_CLOEXEC);
    return parent_userns < 0 ? error_errno(err, "open a user namespace") : parent_userns;
}

int userns_new_parent(struct error *err)
{
    struct child_report report = {0};
    int socket = -1, parent_userns;
    pid_t pid = fork_reporter(&socket, err);

    if (pid < 0)
        return -1;
    if (pid == 0) {
        report.result = make_parent(&report.error);
        report_and_exit(socket, &report);
    }
    parent_userns = await_report(socket, err) < 0 ? -1 : map_and_open_parent(pid, err);
    close(socket);
    waitpid(pid, NULL, 0);
    return parent_userns;
}

/* Runs in a short-lived child, because a process can't leave a user namespace again. */
static pid_t clone_in_parent(int parent_userns, uid_t first, struct error *err)
{
    const unsigned long flags = CLONE_NEWUSER | CLONE_NEWPID | CLONE_PARENT | SIGCHLD;
    AUTO_FREE char *map = mem_printf("0 %u %u\n", first - WIRE_SERVER_ID, WIRE_RANGE_SIZE);
    pid_t pid;

    if (userns_raise_oom_score(err) < 0 ||
        lower_limits(sandbox_shares, COUNT_OF(sandbox_shares), err) < 0 ||
        become_owner(first, err) < 0)
        return -1;
    if (setns(parent_userns, CLONE_NEWUSER) < 0 || prctl(PR_SET_DUMPABLE, 0) < 0)
        return error_errno(err, "join the image's user namespace");
    pid = (pid_t)syscall(SYS_clone, flags, NULL, NULL, NULL, NULL);
    if (pid < 0)
        return error_errno(err, "make a user namespace");
    return pid > 0 && write_maps(pid, map, err) < 0 ? -1 : pid;
}

pid_t userns_spawn(int parent_userns, uid_t first, void (*enter)(void *), void *argument,
                   struct error *err)
{
    struct child_report report = {0};
    int socket = -1;
    pid_t spawned, pid = fork_reporter(&socket, err);

    if (pid < 0)
        return -1;
    if (pid == 0) {
        report.result = clone_in_parent(parent_userns, first, &report.error);
        if (report.result == 0) {
            close(socket);
            enter(argument);
        }
        report_and_exit(socket, &report);
    }
    spawned = await_report(socket, err);
    close(socket);
    waitpid(pid, NULL, 0);
    return spawned;
}

int userns_become_root(struct error *err)
{
    if (lower_limits(sandbox_shares, COUNT_OF(sandbox_shares), err) < 0 ||
        lower_limits(process_limits, COUNT_OF(process_limits), err) < 0)
        return -1;
    /* A session shares a priority, which code can lower through /proc/1/autogroup. */
    if (setsid() < 0)
        return error_errno(err, "leave the launcher's session");
    if (privdrop_set_ids(0) < 0 || prctl(PR_SET_DUMPABLE, 0) < 0)
        return error_errno(err, "become root of the namespace");
    return 0;
}

int userns_set_fs_id(uid_t id, struct error *err)
{
    if (prctl(PR_SET_SECUREBITS, id ? SECBIT_NO_SETUID_FIXUP : 0) < 0)
        return error_errno(err, "keep capabilities");
    setfsuid(id);
    setfsgid(id);
    /* These calls report no failure, only the id in force. */
    if ((uid_t)setfsuid((uid_t)-1) != id || (gid_t)setfsgid((gid_t)-1) != id)
        return error_internal(err, "cannot make files as the id %u", id);
    return prctl(PR_SET_DUMPABLE, 0) < 0 ? error_errno(err, "become undumpable") : 0;
}
