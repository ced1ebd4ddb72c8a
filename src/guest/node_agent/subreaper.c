/* The service gives the agent no cgroups, so a run's processes are known by their descent. */
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "alcove/base/fs.h"
#include "alcove/base/mem.h"
#include "alcove/base/pipes.h"
#include "guest/node_agent/node_agent.h"

#define KILL_AGAIN_MS 5
#define STAT_MAX 4096

enum {
    SOCKET,
    AGENTS_LOCK,
    OUTPUT,
    ERRORS,
    KEPT
};

struct run_state {
    pid_t first; /* 0 once it has ended */
    bool killing, told, has_pipes;
    struct wire_reply exit;
};

static _Noreturn void become_run(const struct program *program,
                                 const struct wire_process_request *request,
                                 const struct msg_fds *fds)
{
    sigset_t none;

    /* When memory runs out, the kernel then takes a run before the agent. */
    fs_set(AT_FDCWD, "/proc/self/oom_score_adj", &(struct error){0}, "1000");
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    sigemptyset(&none);
    if (setsid() < 0 || sigprocmask(SIG_SETMASK, &none, NULL) < 0)
        _exit(PROGRAM_NOT_STARTED);
    program_execute(program, request, fds);
}

/* The agent's other descriptors would keep other runs' pipes open. */
static bool keep_only(int socket, int lock, const int output[2])
{
    bool has_pipes = output[0] >= 0;

    return dup2(socket, SOCKET) >= 0 && dup2(lock, AGENTS_LOCK) >= 0 &&
           (!has_pipes || (dup2(output[0], OUTPUT) >= 0 && dup2(output[1], ERRORS) >= 0)) &&
           close_range(has_pipes ? KEPT : OUTPUT, ~0U, 0) == 0;
}

static void kill_if_child(int proc, const char *name)
{
    AUTO_FREE char *path = mem_printf("%s/stat", name);
    AUTO_BUF struct buf text = BUF_INIT(STAT_MAX);
    const size_t state = sizeof(") S");
    char *at;
    pid_t group;

    if (fs_read_file(proc, path, &text, &(struct error){0}) < 0 ||
        !(at = strrchr(buf_text(&text), ')')) || strlen(at) < state ||
        strtol(at + state, &at, 10) != getpid())
        return;
    group = (pid_t)strtol(at, NULL, 10);
    if (group > 1 && group != getpgrp())
        kill(-group, SIGKILL);
    kill((pid_t)strtol(name, NULL, 10), SIGKILL);
}

/* Their children become this process's own, for the next round. */
static void kill_children(void)
{
    AUTO(closedir) DIR *proc = fs_list(AT_FDCWD, "/proc", &(struct error){0});

    for (const struct dirent *entry; proc && (entry = fs_next(proc));)
        if (*entry->d_name >= '1' && *entry->d_name <= '9')
            kill_if_child(dirfd(proc), entry->d_name);
}

/* Gives whether any process is left. */
static bool reap(struct run_state *run)
{
    struct rusage usage;
    int status;
    pid_t pid;

    while ((pid = wait4(-1, &status, WNOHANG | __WALL, &usage)) > 0) {
        if (pid != run->first)
            continue;
        run->first = 0;
        run->exit.exited.status = status;
        run->exit.exited.peak_memory_bytes = (uint64_t)usage.ru_maxrss * 1024;
    }
    return pid == 0;
}

static void take_request(struct run_state *run)
{
    struct wire_process_request request;
    struct error gone;

    if (msg_receive(SOCKET, &request, sizeof(request), NULL, 0, &gone) < 0 ||
        request.op == WIRE_KILL) {
        run->exit.exited.killed = run->first != 0;
        run->killing = true;
    } else if (run->first) {
        kill(run->first, request.signal);
    }
}

static void supervise(struct run_state *run, int children)
{
    for (bool any = true; any;) {
        struct pollfd watched[] = {{children, POLLIN, 0}, {run->killing ? -1 : SOCKET, POLLIN, 0}};
        struct signalfd_siginfo ended;

        poll(watched, COUNT_OF(watched), run->killing ? KILL_AGAIN_MS : -1);
        if (watched[0].revents && read(children, &ended, sizeof(ended)) < 0)
            continue;
        any = reap(run);
        if (watched[1].revents)
            take_request(run);
        if (run->killing && any)
            kill_children();
        /* A run that is being killed has ended only when nothing of it is left. */
        if (!run->first && !run->told && !(run->killing && any)) {
            run->exit.exited.left_children = any;
            if (any && run->has_pipes)
                pipes_await_close((int[]){OUTPUT, ERRORS});
            guest_reply(SOCKET, &run->exit, NULL);
            run->told = true;
        }
    }
}

_Noreturn void subreaper_run(const struct program *program,
                             const struct wire_process_request *request, const struct msg_fds *fds,
                             int socket, int lock, const int output[2])
{
    struct run_state run = {.has_pipes = output[0] >= 0, .exit.outcome = WIRE_EXITED};
    struct error err;
    sigset_t child;

    prctl(PR_SET_NAME, "alcove-shepherd");
    if (prctl(PR_SET_CHILD_SUBREAPER, 1) < 0 || (run.first = fork()) < 0) {
        error_fill(&err, ERROR_BUSY, "too_many_processes",
                   "the sandbox can start no more processes; stop it to end them all");
        guest_refuse(socket, &err);
        _exit(1);
    }
    if (run.first == 0)
        become_run(program, request, fds);
    guest_reply(socket, &(struct wire_reply){WIRE_STARTED, .pid = run.first}, NULL);
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    run.killing = !keep_only(socket, lock, output);
    supervise(&run, signalfd(-1, &child, SFD_NONBLOCK));
    _exit(0);
}
