#include "root/template/pidns_child.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "alcove/base/msg.h"
#include "alcove/base/scope.h"

/* Without those that we were told to ignore, as under nohup. */
static sigset_t interrupts(void)
{
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP};
    struct sigaction action;
    sigset_t set;

    sigemptyset(&set);
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        if (sigaction(signals[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&set, signals[i]);
    return set;
}

void pidns_child_defer_interrupts(sigset_t *previous)
{
    sigset_t set = interrupts();

    sigprocmask(SIG_BLOCK, &set, previous);
}

/* Waits for `process` (a pidfd, or -1) or an interrupt, which it leaves pending. */
static int watch(int process, int timeout_ms, struct error *err)
{
    sigset_t set = interrupts();
    AUTO_FD int signals = signalfd(-1, &set, SFD_CLOEXEC);
    struct pollfd events[] = {{.fd = signals, .events = POLLIN}, {.fd = process, .events = POLLIN}};

    if (signals < 0 || TEMP_FAILURE_RETRY(poll(events, COUNT_OF(events), timeout_ms)) < 0)
        return error_errno(err, "watch for signals");
    if (events[0].revents)
        return error_set(err, ERROR_UNAVAILABLE, "interrupted", "interrupted");
    return 0;
}

int pidns_child_check_interrupts(struct error *err)
{
    return watch(-1, 0, err);
}

static int prepare(int input, int folder, int *report, struct error *err)
{
    struct pollfd parent = {.fd = *report};
    sigset_t none;

    /* The parent may have died before it could be asked to take us along. */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || poll(&parent, 1, 0) != 0)
        return error_errno(err, "tie the child to its parent");
    sigemptyset(&none);
    if (setsid() < 0 || sigprocmask(SIG_SETMASK, &none, NULL) < 0 || dup2(input, STDIN_FILENO) < 0)
        return error_errno(err, "set the child up");
    /* In this order, because the directory moves to the new namespace and a descriptor does not. */
    if ((folder != AT_FDCWD && fchdir(folder) < 0) ||
        unshare(CLONE_NEWNS | CLONE_NEWUTS | CLONE_NEWIPC) < 0 ||
        mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        return error_errno(err, "make a private mount namespace");
    if (*report != PIDNS_CHILD_REPORT_FD && dup3(*report, PIDNS_CHILD_REPORT_FD, O_CLOEXEC) < 0)
        return error_errno(err, "move a descriptor");
    *report = PIDNS_CHILD_REPORT_FD;
    if (close_range(PIDNS_CHILD_REPORT_FD + 1, ~0U, 0) < 0)
        return error_errno(err, "close descriptors");
    return 0;
}

/* The child has read hostile input, so its words must not reach a terminal as they are. */
static int read_report(int report, int status, struct error *err)
{
    if (recv(report, err, sizeof(*err), MSG_DONTWAIT) == sizeof(*err)) {
        error_sanitize(err);
        for (char *c = err->detail; *c; c++)
            if ((unsigned char)*c < ' ' || *c == '\x7f')
                *c = '?';
        return -1;
    }
    if (WIFSIGNALED(status))
        return error_internal(err, "it was ended by a signal: %s", strsignal(WTERMSIG(status)));
    return error_internal(err, "it ended with status %d", WEXITSTATUS(status));
}

static int supervise(pid_t child, int report, struct error *err)
{
    AUTO_FD int process = (int)syscall(SYS_pidfd_open, child, 0);
    int watched = process < 0 ? error_errno(err, "watch the child") : watch(process, -1, err);
    int status;

    if (watched < 0)
        kill(child, SIGKILL);
    /* The kernel reports a namespace's first process only when all the others are gone. */
    if (TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0)
        return error_errno(err, "wait for the child");
    if (watched < 0)
        return -1;
    return status == 0 ? 0 : read_report(report, status, err);
}

int pidns_child_run(int input, int folder, int (*work)(void *context, struct error *err),
                    void *context, struct error *err)
{
    AUTO_FD int ours = -1;
    AUTO_FD int theirs = -1;
    pid_t child;

    if (msg_pair(&ours, &theirs, err) < 0)
        return -1;
    child = (pid_t)syscall(SYS_clone, CLONE_NEWPID | SIGCHLD, NULL, NULL, NULL, NULL);
    if (child < 0)
        return error_errno(err, "make a pid namespace");
    if (child == 0) {
        struct error failure = {0};

        scope_close(&ours);
        if (prepare(input, folder, &theirs, &failure) == 0 && work(context, &failure) == 0)
            _exit(0);
        _exit(write(theirs, &failure, sizeof(failure)) < 0 ? 2 : 1);
    }
    scope_close(&theirs);
    return supervise(child, ours, err);
}
