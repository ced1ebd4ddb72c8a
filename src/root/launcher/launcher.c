/*
 * Starting and stopping the launcher. It is a program of its own (main.c), so that what stays root
 * has none of the server's libraries mapped, shares no addresses with it, and is cheap to fork.
 */
#include "alcove/root/launcher/launcher.h"

#include <fcntl.h>
#include <linux/keyctl.h>
#include <poll.h>
#include <sched.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "alcove/base/clock.h"
#include "alcove/base/embed.h"
#include "alcove/base/fs.h"
#include "alcove/base/log.h"
#include "root/launcher/arguments.h"

EMBED(launcher_program, BUILD_DIR "/alcove-launcher");

#define EXIT_WAIT_MS 2000

/* It keeps the socket and the disks, and no other descriptor of the server's. */
static _Noreturn void become_launcher(const struct launcher *launcher, int socket,
                                      const struct launcher_params *params,
                                      const struct cgroup_tree *tree)
{
    const char *argv[LAUNCHER_ARGUMENTS + 1] = {
        "alcove-launcher",
        [LAUNCHER_TEMPLATE_DIR] = params->template_dir,
        [LAUNCHER_TLS_CERTIFICATE] = params->tls_certificate ? params->tls_certificate : "",
        [LAUNCHER_TLS_KEY] = params->tls_key ? params->tls_key : "",
        [LAUNCHER_LOG_FORMAT] = log_uses_json() ? "json" : "text",
        [LAUNCHER_CGROUP_VERSION] = launcher->cgroups,
        [LAUNCHER_CGROUP_NAME] = tree->name};
    int moved_socket = fcntl(socket, F_DUPFD, LAUNCHER_DISKS_FD + 1), program;
    int moved_disks = fcntl(launcher->disks, F_DUPFD, LAUNCHER_DISKS_FD + 1);
    struct error err;

    memcpy(argv + LAUNCHER_OWN_CGROUPS, tree->own, sizeof(tree->own));
    if (moved_socket >= 0 && dup2(moved_socket, LAUNCHER_SOCKET_FD) >= 0 && moved_disks >= 0 &&
        dup2(moved_disks, LAUNCHER_DISKS_FD) >= 0 &&
        close_range(LAUNCHER_DISKS_FD + 1, ~0U, 0) == 0 &&
        (program = fs_sealed("launcher", launcher_program, EMBED_SIZE(launcher_program), &err)) >=
            0)
        fexecve(program, (char *const *)argv, environ);
    log_error("run the launcher from memory: %s", strerror(errno));
    _exit(1);
}

/* The caller goes back to its own pid namespace, since it could start no thread otherwise. */
static pid_t fork_as_pid_1(struct error *err)
{
    AUTO_FD int own = open("/proc/self/ns/pid", O_RDONLY | O_CLOEXEC);
    pid_t pid;

    if (own < 0 || unshare(CLONE_NEWPID) < 0 || (pid = _Fork()) < 0 ||
        (pid > 0 && setns(own, CLONE_NEWPID) < 0))
        return error_errno(err, "make a process namespace");
    return pid;
}

/* The server may see what is in it, and open none of that. */
static int make_store(int state_dir, const char *name, struct error *err)
{
    AUTO_FD int dir = fs_make_dir(state_dir, name, 0750, err);

    if (dir < 0 || fs_check_owner(dir, name, err) < 0)
        return -1;
    if (fchown(dir, 0, WIRE_SERVER_ID) < 0 || fchmod(dir, 0750) < 0)
        return error_errno(err, "take the id %u for the folder of %s", WIRE_SERVER_ID, name);
    return TAKE_FD(dir);
}

static int open_dirs(const struct launcher_params *params, struct launcher *launcher,
                     struct error *err)
{
    if ((launcher->disks = make_store(params->state_dir, "disks", err)) < 0 ||
        (launcher->layers = make_store(params->state_dir, "layers", err)) < 0)
        return -1;
    launcher->templates = fs_make_path(params->template_dir, 0755, err);
    return launcher->templates < 0 ? -1 : 0;
}

/* The caller's keys would be open to every descendant. Containers refuse the call to all alike. */
static int leave_keyring(struct error *err)
{
    if (syscall(SYS_keyctl, KEYCTL_JOIN_SESSION_KEYRING, NULL) < 0 && errno != ENOSYS &&
        errno != EPERM)
        return error_errno(err, "leave the session's keyring");
    return 0;
}

static int start(const struct launcher_params *params, struct cgroup_tree *tree,
                 struct launcher *launcher, struct error *err)
{
    AUTO_FD int theirs = -1;
    struct wire_reply ready;

    if (geteuid() != 0)
        return error_set(err, ERROR_FORBIDDEN, "not_root",
                         "sandboxes can only be built by root: run this with sudo");
    if (cgroup_tree_find(tree, params->state_dir, err) < 0 ||
        open_dirs(params, launcher, err) < 0 || leave_keyring(err) < 0 ||
        msg_pair(&launcher->socket, &theirs, err) < 0 || (launcher->pid = fork_as_pid_1(err)) < 0)
        return -1;
    launcher->cgroups = tree->unified ? "v2" : "v1";
    if (launcher->pid == 0)
        become_launcher(launcher, theirs, params, tree);
    scope_close(&theirs);
    if (msg_receive(launcher->socket, &ready, sizeof(ready), NULL, CLOCK_NEVER, err) < 0)
        return error_wrap(err, "start the launcher");
    *err = ready.error;
    return ready.outcome == WIRE_DONE ? 0 : -1;
}

int launcher_start(const struct launcher_params *params, struct launcher *launcher,
                   struct error *err)
{
    struct cgroup_tree tree = {0};
    int result;

    *launcher = LAUNCHER_NONE;
    result = start(params, &tree, launcher, err);
    cgroup_tree_release(&tree);
    if (result < 0)
        launcher_stop(launcher);
    return result;
}

/*
 * The launcher's end of the socket closes when it exits. If it was killed while a sandbox was
 * frozen on cgroup v1, it can't be reaped until the next start has thawed that sandbox.
 */
static void await_exit(const struct launcher *launcher)
{
    AUTO_FD int process = pidfd_open(launcher->pid, 0);

    shutdown(launcher->socket, SHUT_WR);
    TEMP_FAILURE_RETRY(poll(&(struct pollfd){.fd = launcher->socket}, 1, -1));
    TEMP_FAILURE_RETRY(poll(&(struct pollfd){.fd = process, .events = POLLIN}, 1, EXIT_WAIT_MS));
    waitpid(launcher->pid, NULL, WNOHANG);
}

void launcher_stop(struct launcher *launcher)
{
    if (launcher->pid > 0)
        await_exit(launcher);
    scope_close(&launcher->socket);
    scope_close(&launcher->disks);
    scope_close(&launcher->layers);
    scope_close(&launcher->templates);
    launcher->pid = 0;
}
