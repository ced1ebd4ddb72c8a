/*
 * Pid 1 of a sandbox. It takes requests from the server alone. Of the code that it starts it reads
 * only its files, what /proc shows, and the length of a sleep. It stays outside the cgroup that is
 * limited and frozen, so it answers whatever that code does. When the control socket closes it
 * exits, and the kernel ends the sandbox's processes.
 */
#include <fcntl.h>
#include <linux/netlink.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>

#include "alcove/base/clock.h"
#include "alcove/base/fs.h"
#include "guest/folders/folders.h"
#include "guest/init/process.h"
#include "guest/init/trust.h"
#include "guest/skills.h"

#define CONTROL_FD 3
#define FILTER_MAX 32768

static struct folders folders;

static int give_socket(const struct files_call *call, struct error *err)
{
    const int flags = SOCK_NONBLOCK | SOCK_CLOEXEC;
    const uint32_t op = call->request->op;
    AUTO_FD int made =
        op == WIRE_SOCKET_DIAGNOSTICS
            ? socket(AF_NETLINK, SOCK_RAW | flags, NETLINK_SOCK_DIAG)
            : socket(op == WIRE_SOCKET_V4 ? AF_INET : AF_INET6, SOCK_STREAM | flags, 0);

    if (made < 0)
        return error_errno(err, "make a socket in the sandbox");
    guest_reply(call->channel, &(struct wire_reply){0}, MSG_FDS(made));
    return 0;
}

static int (*const file_handlers[WIRE_GUEST_OPS])(const struct files_call *, struct error *) = {
    [WIRE_TRUST] = trust_add,
    [WIRE_ATTACH_SKILLS] = skills_attach,
    [WIRE_SOCKET_V4] = give_socket,
    [WIRE_SOCKET_V6] = give_socket,
    [WIRE_SOCKET_DIAGNOSTICS] = give_socket,
    [WIRE_TRUST_FULLY] = trust_add,
};

static int read_filter(int file, struct buf *filter, struct error *err)
{
    char chunk[1024];
    ssize_t got;

    /* By position: every sandbox shares this open file. */
    while ((got = pread(file, chunk, sizeof(chunk), (off_t)filter->length)) > 0)
        if (buf_append(filter, chunk, (size_t)got) < 0)
            return error_internal(err, "the seccomp filter is too long");
    return got < 0 ? error_errno(err, "read the seccomp filter") : 0;
}

static int take_setup(struct guest *guest, struct error *err)
{
    struct msg_fds fds = {0};
    AUTO_FD int filter = -1;

    if (msg_receive(CONTROL_FD, &guest->setup, sizeof(guest->setup), &fds, CLOCK_NEVER, err) < 0)
        return -1;
    if (fds.count < WIRE_FD_JOINS)
        return error_internal(err, "init's set-up is incomplete");
    filter = fds.fd[WIRE_FD_FILTER];
    guest->scripts = fds.fd[WIRE_FD_SCRIPTS];
    guest->groups = fds.fd[WIRE_FD_GROUPS];
    for (size_t i = WIRE_FD_JOINS; i < fds.count; i++)
        guest->joins.fd[guest->joins.count++] = fds.fd[i];
    guest->workdir = fs_open_dir(AT_FDCWD, "/workspace", err);
    return guest->workdir < 0 ? -1 : read_filter(filter, &guest->filter, err);
}

/* Gives the descriptor that tells of ended children. */
static int protect_self(struct error *err)
{
    sigset_t children;
    int signals;

    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    /* With ids that differ among themselves, no other process may change init's resource limits. */
    if (setresgid(0, 0, 1) < 0 || prctl(PR_SET_DUMPABLE, 0) < 0 ||
        prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || prctl(PR_SET_NAME, "alcove-init") < 0 ||
        sigprocmask(SIG_SETMASK, &children, NULL) < 0 ||
        (signals = signalfd(-1, &children, SFD_CLOEXEC | SFD_NONBLOCK)) < 0)
        return error_errno(err, "set init up");
    return signals;
}

static void dispatch(struct process_table *table, const struct wire_guest_request *request,
                     struct msg_fds *fds)
{
    struct files_call call = {table->guest, request, fds->fd[0], fds->count > 1 ? fds->fd[1] : -1};
    struct error err;

    if (request->op == WIRE_PROCESS) {
        fds->count = 0;
        process_open(table, call.channel, call.file);
    } else if (request->op == WIRE_KILL_TAGGED) {
        process_kill_tagged(table, request->tag);
        guest_reply(call.channel, &(struct wire_reply){0}, NULL);
    } else if (request->op == WIRE_COUNT_PROGRAMS) {
        guest_reply(call.channel, &(struct wire_reply){.usage.processes = process_count(table)},
                    NULL);
    } else if (folders_takes(request->op)) {
        if (folders_handle(&folders, &call, &err) < 0)
            guest_refuse(call.channel, &err);
    } else if (request->op == WIRE_OBSERVE) {
        guest_reply(call.channel,
                    &(struct wire_reply){.observation = process_observe(table, request->tag)},
                    NULL);
    } else if (file_handlers[request->op](&call, &err) < 0) {
        guest_refuse(call.channel, &err);
    }
}

/* False once the server has let go of the sandbox. */
static bool take_request(struct process_table *table)
{
    struct wire_guest_request request;
    AUTO_FDS struct msg_fds fds = {0};
    struct error err;

    if (msg_receive(CONTROL_FD, &request, sizeof(request), &fds, 0, &err) < 0)
        return err.errnum != EPIPE;
    request.path[sizeof(request.path) - 1] = '\0';
    if (request.op < WIRE_GUEST_OPS && (fds.count == 1 || fds.count == 2))
        dispatch(table, &request, &fds);
    return true;
}

static void serve(const struct guest *guest, int signals)
{
    enum {
        CONTROL,
        SIGNALS,
        PROCESSES
    };
    struct process_table table = {
        .guest = guest, .sweep_at = CLOCK_NEVER, .spares_until = CLOCK_NEVER};
    struct pollfd watched[PROCESSES + PROCESS_MAX_WATCHED];
    struct signalfd_siginfo ended;

    do {
        int64_t deadline;
        size_t count = process_watch(&table, watched + PROCESSES, &deadline);

        watched[CONTROL] = (struct pollfd){.fd = CONTROL_FD, .events = POLLIN};
        watched[SIGNALS] = (struct pollfd){.fd = signals, .events = POLLIN};
        if (poll(watched, PROCESSES + count, clock_timeout(deadline)) < 0 && errno != EINTR)
            return;
        if (watched[SIGNALS].revents && read(signals, &ended, sizeof(ended)) > 0)
            process_reap(&table);
        process_advance(&table, watched + PROCESSES, count);
    } while (!watched[CONTROL].revents || take_request(&table));
}

int main(void)
{
    struct guest guest = {.filter = BUF_INIT(FILTER_MAX)};
    struct error err;
    int signals = protect_self(&err);

    if (signals < 0 || take_setup(&guest, &err) < 0) {
        guest_refuse(CONTROL_FD, &err);
        return 1;
    }
    guest_reply(CONTROL_FD, &(struct wire_reply){0}, NULL);
    folders_set_up(&folders, &guest);
    serve(&guest, signals);
    return 0;
}
