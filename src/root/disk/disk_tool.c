#include "root/disk/disk_tool.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "alcove/base/clock.h"
#include "alcove/base/scope.h"
#include "root/privilege/privdrop.h"

/* Other disks' tools have the same id, and nothing of this one may outlive it. */
#define NAMESPACES (CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC)

static _Noreturn void become_tool(int disk, const char *const *argv)
{
    static char *const environment[] = {"LC_ALL=C", NULL};
    int null = open("/dev/null", O_WRONLY | O_CLOEXEC);

    if (dup2(disk, 0) == 0 && dup2(null, 1) == 1 && dup2(null, 2) == 2 &&
        close_range(3, ~0U, 0) == 0 && mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) == 0 &&
        mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) == 0 &&
        privdrop_set_ids(PRIVDROP_DISK_TOOL_ID) == 0 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0)
        execve(argv[0], (char *const *)argv, environment);
    _exit(127);
}

static bool ends_by(pid_t pid, int64_t deadline)
{
    AUTO_FD int process = pidfd_open(pid, 0);
    struct pollfd end = {.fd = process, .events = POLLIN};

    return process >= 0 && TEMP_FAILURE_RETRY(poll(&end, 1, clock_timeout(deadline))) > 0;
}

int disk_tool_run(int disk, const char *const *argv, int64_t limit_ms, struct error *err)
{
    bool in_time;
    int status;
    pid_t pid;

    if (access(argv[0], X_OK) < 0)
        return error_errno(err, "%s is needed: install e2fsprogs", argv[0]);
    if (fchown(disk, PRIVDROP_DISK_TOOL_ID, 0) < 0)
        return error_errno(err, "lend a disk to %s", argv[0]);
    pid = (pid_t)syscall(SYS_clone, NAMESPACES | SIGCHLD, NULL, NULL, NULL, NULL);
    if (pid == 0)
        become_tool(disk, argv);
    in_time = pid > 0 && ends_by(pid, clock_mono_ms() + limit_ms);
    if (pid > 0 && !in_time)
        kill(pid, SIGKILL);
    if (pid < 0 || waitpid(pid, &status, 0) < 0 || fchown(disk, 0, 0) < 0)
        return error_errno(err, "run %s", argv[0]);
    if (WIFEXITED(status))
        return WEXITSTATUS(status);
    return error_set(err, ERROR_UNAVAILABLE, "disk_unchecked",
                     "%s %s on the sandbox's disk, which is kept; try again", argv[0],
                     in_time ? "was killed while it worked" : "took too long");
}
