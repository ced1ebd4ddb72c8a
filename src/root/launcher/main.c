/*
 * The launcher is root, has one thread, and keeps nothing about any sandbox: it checks a request
 * and forks a worker for it. It is pid 1 of a namespace that holds all its workers and sandboxes,
 * so however it ends, they end with it.
 *
 * It and its workers use _Fork(). After fork(), ThreadSanitizer starts a thread in the child, which
 * can then enter no user namespace.
 */
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "alcove/base/clock.h"
#include "alcove/base/embed.h"
#include "alcove/base/fs.h"
#include "alcove/base/log.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "root/disk/disk.h"
#include "root/isolation/sandbox_seccomp.h"
#include "root/isolation/userns.h"
#include "root/launcher/arguments.h"
#include "root/launcher/layer.h"
#include "root/launcher/request.h"
#include "root/launcher/tls_files.h"
#include "root/launcher/workers.h"

EMBED(init_program, BUILD_DIR "/alcove-init");

#define PREDECESSOR_WAIT_MS 60000
#define REPLY_WAIT_MS 1000

struct parent_userns {
    char image[ID_SIZE];
    int user_namespace;
};

struct state {
    struct launcher_shared shared;
    int signals;
    int disks_lock; /* locked while this launcher or one of its workers may touch a disk */
    struct parent_userns *parents;
    size_t parent_count;
};

static int delete_layer(const struct launcher_job *job, struct error *err)
{
    return layer_delete(job->shared, job->request.target, err);
}

static int (*const operations[WIRE_LAUNCHER_OPS])(const struct launcher_job *job,
                                                  struct error *err) = {
    [WIRE_LAUNCH] = keeper_run,
    [WIRE_WARM] = warm_run,
    [WIRE_COPY_DISK] = disk_ops_make_disk,
    [WIRE_SNAPSHOT] = disk_ops_make_snapshot,
    [WIRE_DELETE_DISK] = disk_ops_delete,
    [WIRE_DELETE_LAYER] = delete_layer,
    [WIRE_OPEN_TLS] = tls_files_send,
    [WIRE_FIND_LANGUAGES] = languages_find,
};

/* Those whose image has been removed, and so can start no more sandboxes. */
static void close_unused_parents(struct state *state)
{
    for (size_t i = state->parent_count; i-- > 0;) {
        AUTO_FREE char *path = mem_printf("images/%s", state->parents[i].image);

        if (faccessat(state->shared.templates, path, F_OK, 0) < 0 && errno == ENOENT) {
            close(state->parents[i].user_namespace);
            state->parents[i] = state->parents[--state->parent_count];
        }
    }
}

static int find_parent_userns(struct state *state, const char *image, struct error *err)
{
    struct parent_userns parent;

    for (size_t i = 0; i < state->parent_count; i++)
        if (text_equal(state->parents[i].image, image))
            return state->parents[i].user_namespace;
    close_unused_parents(state);
    TEXT_COPY(parent.image, image);
    parent.user_namespace = userns_new_parent(err);
    if (parent.user_namespace < 0)
        return -1;
    state->parents = mem_resize(state->parents, state->parent_count + 1, sizeof(parent));
    state->parents[state->parent_count++] = parent;
    return parent.user_namespace;
}

static void reply(int channel, int result, const struct error *err)
{
    struct wire_reply message = {.outcome = result < 0 ? WIRE_FAILED : WIRE_DONE};
    struct error ignored;

    if (result < 0)
        message.error = *err;
    /* If the server has stopped listening, there is nobody to tell. */
    msg_send(channel, &message, sizeof(message), NULL, clock_mono_ms() + REPLY_WAIT_MS, &ignored);
}

/* Gives 0 in the worker. */
static pid_t fork_worker(const struct state *state)
{
    pid_t pid = _Fork();

    if (pid == 0) {
        close(LAUNCHER_SOCKET_FD);
        close(state->signals);
    }
    return pid;
}

static int start_job(struct state *state, struct launcher_job *job, struct error *err)
{
    AUTO_FD int image = -1;
    pid_t pid;

    if (request_check(&job->request, err) < 0)
        return -1;
    if (request_starts_image(&job->request)) {
        AUTO_FREE char *path = mem_printf("images/%s", job->request.image);

        job->image = image = fs_open_dir(state->shared.templates, path, err);
        if (image < 0 ||
            (job->parent_userns = find_parent_userns(state, job->request.image, err)) < 0)
            return -1;
    }
    pid = fork_worker(state);
    if (pid == 0) {
        reply(job->channel, operations[job->request.op](job, err), err);
        _exit(0);
    }
    return pid < 0 ? error_errno(err, "start a worker") : 0;
}

/* False once the server is gone. */
static bool serve_request(struct state *state)
{
    struct launcher_job job = {.shared = &state->shared, .image = -1, .parent_userns = -1};
    AUTO_FDS struct msg_fds fds = {0};
    struct error err;

    if (msg_receive(LAUNCHER_SOCKET_FD, &job.request, sizeof(job.request), &fds, 0, &err) < 0)
        return err.errnum != EPIPE;
    if (fds.count != 1 || !request_is_channel(fds.fd[0]))
        return true;
    job.channel = fds.fd[0];
    if (start_job(state, &job, &err) < 0)
        reply(job.channel, -1, &err);
    return true;
}

/* A keeper that was killed leaves its cgroup behind, perhaps frozen. */
static bool reap(const struct state *state, int flags)
{
    struct error err;
    int status;
    pid_t pid = waitpid(-1, &status, flags);

    if (pid > 0 && WIFSIGNALED(status) && fork_worker(state) == 0) {
        if (cgroup_remove(&state->shared.cgroups, pid, &err) < 0)
            log_error("launcher: %s", err.detail);
        _exit(0);
    }
    return pid > 0;
}

static void serve(struct state *state)
{
    struct pollfd watched[] = {{.fd = LAUNCHER_SOCKET_FD, .events = POLLIN},
                               {.fd = state->signals, .events = POLLIN}};
    struct signalfd_siginfo ended;

    while (poll(watched, COUNT_OF(watched), -1) >= 0 || errno == EINTR) {
        if (watched[1].revents && read(state->signals, &ended, sizeof(ended)) > 0)
            while (reap(state, WNOHANG))
                continue;
        if (watched[0].revents && !serve_request(state))
            break;
    }
    /* Each worker sees its own channel close, and cleans up after itself. */
    while (reap(state, 0))
        continue;
}

/* After a crash of the server, the launcher that it had may still be taking sandboxes down. */
static int lock_disks(struct state *state, struct error *err)
{
    int64_t deadline = clock_mono_ms() + PREDECESSOR_WAIT_MS;

    state->disks_lock = fs_open_dir(state->shared.disks, ".", err);
    if (state->disks_lock < 0)
        return -1;
    while (flock(state->disks_lock, LOCK_EX | LOCK_NB) < 0) {
        if (errno != EWOULDBLOCK || clock_mono_ms() > deadline)
            return error_errno(err, "wait for the sandboxes of an earlier daemon to end");
        clock_sleep_ms(5);
    }
    return 0;
}

static int open_run_dir(struct launcher_shared *shared, struct error *err)
{
    static const char *const mount_points[] = {"lower",  "packages",    "storage",
                                               "system", "root",        "layers",
                                               "skills", "skill-lower", "skill-overlay"};
    AUTO_FD int dir = fs_make_dir(AT_FDCWD, LAUNCHER_RUN_DIR, 0755, err);

    if (dir < 0)
        return -1;
    for (size_t i = 0; i < COUNT_OF(mount_points); i++)
        if (mkdirat(dir, mount_points[i], 0755) < 0 && errno != EEXIST)
            return error_errno(err, "make " LAUNCHER_RUN_DIR "/%s", mount_points[i]);
    shared->ranges = openat(dir, "ranges", O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    return shared->ranges < 0 ? error_errno(err, "open " LAUNCHER_RUN_DIR "/ranges") : 0;
}

/* All sandboxes together count against these, so that they should not be the tighter limit. */
static void raise_shared_limits(void)
{
    static const int shared[] = {RLIMIT_NPROC, RLIMIT_SIGPENDING, RLIMIT_MSGQUEUE, RLIMIT_MEMLOCK};
    const struct rlimit none = {RLIM_INFINITY, RLIM_INFINITY};

    for (size_t i = 0; i < COUNT_OF(shared); i++)
        setrlimit(shared[i], &none); /* refused in some containers, where the host's then hold */
}

/*
 * An ignored signal would stay ignored all the way into sandboxed code. A service manager sends
 * SIGTERM to every process at once, and the workers must outlive the server to save the disks.
 */
static int reset_signals(void)
{
    sigset_t children, blocked;

    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    blocked = children;
    sigaddset(&blocked, SIGTERM);
    sigaddset(&blocked, SIGPIPE);
    if (sigprocmask(SIG_SETMASK, &blocked, NULL) < 0)
        return -1;
    return signalfd(-1, &children, SFD_CLOEXEC | SFD_NONBLOCK);
}

static int prepare(struct state *state, const char *template_dir, struct error *err)
{
    struct launcher_shared *shared = &state->shared;

    umask(022); /* sandboxed code inherits it */
    if (setsid() < 0 || prctl(PR_SET_NAME, "alcove-launcher") < 0 ||
        prctl(PR_SET_DUMPABLE, 0) < 0 || (state->signals = reset_signals()) < 0)
        return error_errno(err, "set the launcher up");
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0 ||
        mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) < 0)
        return error_errno(err, "make a mount namespace");
    raise_shared_limits();
    if ((shared->templates = fs_make_path(template_dir, 0755, err)) < 0 ||
        fs_check_owner(shared->templates, template_dir, err) < 0 ||
        (shared->init = fs_sealed("init", init_program, EMBED_SIZE(init_program), err)) < 0 ||
        (shared->filter = sandbox_seccomp_compile(err)) < 0)
        return -1;
    if (chdir("/") < 0)
        return error_errno(err, "leave the working directory");
    if (open_run_dir(shared, err) < 0 || layer_open_store(shared, err) < 0 ||
        lock_disks(state, err) < 0)
        return -1;
    disk_remove_leftovers(shared->disks);
    return cgroup_tree_create(&shared->cgroups, err);
}

int main(int argc, char **argv)
{
    struct state state = {.shared.disks = LAUNCHER_DISKS_FD};
    struct cgroup_tree *tree = &state.shared.cgroups;
    struct error err;
    int result;

    if (argc != LAUNCHER_ARGUMENTS || !TEXT_COPY(tree->name, argv[LAUNCHER_CGROUP_NAME]) ||
        fcntl(LAUNCHER_SOCKET_FD, F_SETFD, FD_CLOEXEC) < 0 ||
        fcntl(LAUNCHER_DISKS_FD, F_SETFD, FD_CLOEXEC) < 0)
        return 1;
    log_use_json(text_equal(argv[LAUNCHER_LOG_FORMAT], "json"));
    tree->unified = text_equal(argv[LAUNCHER_CGROUP_VERSION], "v2");
    memcpy(tree->own, argv + LAUNCHER_OWN_CGROUPS, sizeof(tree->own));
    memcpy(state.shared.tls_paths, argv + LAUNCHER_TLS_CERTIFICATE, sizeof(state.shared.tls_paths));
    result = prepare(&state, argv[LAUNCHER_TEMPLATE_DIR], &err);
    reply(LAUNCHER_SOCKET_FD, result, &err);
    if (result < 0)
        _exit(1);
    serve(&state);
    if (cgroup_tree_remove(tree, &err) < 0)
        log_error("launcher: %s", err.detail);
    _exit(0);
}
