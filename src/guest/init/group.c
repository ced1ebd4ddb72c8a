#include "guest/init/group.h"

#include <fcntl.h>
#include <linux/sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "alcove/base/fs.h"
#include "guest/program.h"

#define MEMBERS_MAX (1 << 20)

struct path {
    char text[48];
};

static struct path path_of(unsigned number, const char *file)
{
    struct path path;

    snprintf(path.text, sizeof(path.text), "run-%u/%s", number, file);
    return path;
}

int group_create(const struct guest *guest, unsigned number, struct error *err)
{
    if (mkdirat(guest->groups, path_of(number, "").text, 0755) < 0)
        return error_errno(err, "make the run's cgroup");
    return 0;
}

int group_open_joins(const struct guest *guest, unsigned number, struct msg_fds *joins,
                     struct error *err)
{
    /* On v1, `tasks` moves one thread, which is all there is, and spares a wait of some ms. */
    struct path own = path_of(number, guest->setup.unified ? "cgroup.procs" : "tasks");

    for (size_t i = 0; i <= guest->joins.count; i++) {
        int fd = i == 0 ? openat(guest->groups, own.text, O_WRONLY | O_CLOEXEC)
                        : fcntl(guest->joins.fd[i - 1], F_DUPFD_CLOEXEC, 0);

        if (fd < 0)
            return error_errno(err, "open the run's cgroup");
        joins->fd[joins->count++] = fd;
    }
    return 0;
}

static pid_t fork_into(const struct guest *guest, unsigned number)
{
    AUTO_FD int group = openat(guest->groups, path_of(number, "").text, O_PATH | O_CLOEXEC);
    struct clone_args arguments = {
        .flags = CLONE_INTO_CGROUP, .exit_signal = SIGCHLD, .cgroup = (uint64_t)group};

    return group < 0 ? -1 : (pid_t)syscall(SYS_clone3, &arguments, sizeof(arguments));
}

pid_t group_fork(const struct guest *guest, unsigned number, struct error *err)
{
    AUTO_FDS struct msg_fds joins = {0};
    pid_t pid = guest->setup.unified ? fork_into(guest, number) : -1;

    /* Joining afterwards works at the process limit too, so that a run can still free some. */
    if (pid >= 0 || group_open_joins(guest, number, &joins, err) < 0)
        return pid;
    pid = fork();
    for (size_t i = 0; pid == 0 && i < joins.count; i++)
        if (write(joins.fd[i], "0", 1) != 1)
            _exit(PROGRAM_NOT_STARTED);
    return pid < 0 ? error_errno(err, "start a process") : pid;
}

static void each_member(const struct guest *guest, unsigned number, void (*visit)(pid_t, void *),
                        void *data)
{
    AUTO_BUF struct buf members = BUF_INIT(MEMBERS_MAX);
    char *next;

    fs_read_file(guest->groups, path_of(number, "cgroup.procs").text, &members, &(struct error){0});
    for (const char *at = buf_text(&members);; at = next) {
        long pid = strtol(at, &next, 10);

        if (next == at)
            break;
        if (pid > 1)
            visit((pid_t)pid, data);
    }
}

static void list_member(pid_t pid, void *data)
{
    struct observe_processes *processes = data;

    if (processes->count < OBSERVE_MAX_PROCESSES)
        processes->pids[processes->count++] = pid;
}

void group_list(const struct guest *guest, unsigned number, struct observe_processes *processes)
{
    each_member(guest, number, list_member, processes);
}

static void kill_member(pid_t pid, void *data)
{
    (void)data;
    kill(pid, SIGKILL);
}

void group_kill(const struct guest *guest, unsigned number)
{
    struct path state = path_of(number, "freezer.state");
    struct error err; /* what fails now is tried again */

    if (guest->setup.unified) {
        fs_set(guest->groups, path_of(number, "cgroup.kill").text, &err, "1");
        return;
    }
    /* Frozen, they can't fork faster than they are killed. They die when they are thawed. */
    fs_set(guest->groups, state.text, &err, "FROZEN");
    each_member(guest, number, kill_member, NULL);
    fs_set(guest->groups, state.text, &err, "THAWED");
}

bool group_remove(const struct guest *guest, unsigned number)
{
    return unlinkat(guest->groups, path_of(number, "").text, AT_REMOVEDIR) == 0 || errno == ENOENT;
}
