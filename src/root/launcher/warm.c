/*
 * The warm interpreter runs only the template's code. It sees the template (with changes kept in
 * memory, and read-only once its modules are loaded), no network and nothing of the host. As id 0
 * of the image's parent namespace it may enter that image's sandboxes, and no others.
 */
#include "root/launcher/workers.h"

#include <inttypes.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "alcove/base/embed.h"
#include "alcove/base/fs.h"
#include "alcove/base/mem.h"
#include "root/isolation/enter.h"
#include "root/isolation/mounts.h"
#include "root/isolation/userns.h"

EMBED(warm_program, "src/guest/warm.py");
EMBED(warm_fit, "src/guest/warm_fit.py");
EMBED(warm_life, "src/guest/warm_life.py");

#define LIST_MAX 65536
#define LINES_MAX 1024
#define SHM_MB 16

struct lines {
    size_t count;
    char *line[LINES_MAX + 1];
};

static void add_line(struct lines *lines, char *line)
{
    if (lines->count < LINES_MAX)
        lines->line[lines->count++] = line;
}

/* The memory is never freed: this process is about to exec or exit. */
static int add_file(struct lines *lines, int image, const char *name, struct error *err)
{
    struct buf text = BUF_INIT(LIST_MAX);

    if (fs_read_file(image, name, &text, err) < 0)
        return -1;
    for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));)
        if (*line)
            add_line(lines, line);
    return 0;
}

/* The image's `warm` file names the interpreter, and then the modules, which warm.py reads. */
static int make_command(const struct launcher_job *job, const struct buf *listed,
                        struct lines *argv, struct lines *environment, struct error *err)
{
    static const char *const thread_variables[] = {WIRE_THREAD_VARIABLES};
    static char *const variables[] = {WIRE_VARIABLES};

    if (add_file(environment, job->image, "env", err) < 0)
        return -1;
    add_line(argv, mem_strndup(buf_text(listed), strcspn(buf_text(listed), "\n")));
    add_line(argv, WIRE_SCRIPTS "/warm.py");
    add_line(argv, mem_printf("%" PRIu64, USERNS_RUN_CAPABILITIES));
    for (size_t i = 0; i < COUNT_OF(variables); i++)
        add_line(environment, variables[i]);
    for (size_t i = 0; i < COUNT_OF(thread_variables); i++)
        add_line(environment,
                 mem_printf("%s=%u", thread_variables[i], wire_cpu_count(&job->request.limits)));
    return 0;
}

static int place_scripts(int folder, const struct buf *listed, struct error *err)
{
    if (fs_create(folder, "warm", 0444, listed->data, listed->length, err) < 0 ||
        fs_create(folder, "warm_fit.py", 0444, warm_fit, EMBED_SIZE(warm_fit), err) < 0 ||
        fs_create(folder, "warm_life.py", 0444, warm_life, EMBED_SIZE(warm_life), err) < 0)
        return -1;
    return fs_create(folder, "warm.py", 0444, warm_program, EMBED_SIZE(warm_program), err);
}

static int make_root(const struct launcher_job *job, const struct buf *listed, int *image_lock,
                     struct error *err)
{
    static const char *const memory[] = {"size=64m", "mode=755", NULL};
    struct mounts_plan plan = {.base_id = job->request.image,
                               .packages = -1,
                               .root_id = PRIVDROP_WARM_ID,
                               .cpus = wire_cpu_count(&job->request.limits)};
    struct mounts mounts = {0};

    if ((plan.lower = mounts_image(job, job->parent_userns, image_lock, err)) < 0 ||
        (plan.storage = mounts_new("tmpfs", memory, MOUNTS_DISK_ATTRIBUTES, err)) < 0 ||
        mounts_build(&plan, &mounts, err) < 0 ||
        place_scripts(mounts.scripts_writable, listed, err) < 0)
        return -1;
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        return error_errno(err, "make a mount namespace");
    if (enter_root(&mounts.parts, SHM_MB, err) < 0)
        return -1;
    /* It shares the launcher's pid namespace with the sandboxes of every other image. */
    if (mount(NULL, "/proc", NULL, MS_REMOUNT | MS_NOSUID | MS_NODEV | MS_NOEXEC,
              "hidepid=ptraceable") < 0)
        return error_errno(err, "hide other processes");
    return 0;
}

static int become_interpreter(const struct launcher_job *job, struct error *err)
{
    struct lines argv = {0}, environment = {0};
    AUTO_BUF struct buf listed = BUF_INIT(LIST_MAX);
    int image_lock = -1;
    sigset_t none;

    if (fs_read_file(job->image, "warm", &listed, err) < 0 ||
        make_command(job, &listed, &argv, &environment, err) < 0 ||
        userns_raise_oom_score(err) < 0 || make_root(job, &listed, &image_lock, err) < 0)
        return -1;
    if (setns(job->parent_userns, CLONE_NEWUSER) < 0 ||
        unshare(CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP) < 0)
        return error_errno(err, "make the warm interpreter's namespaces");
    if (userns_become_root(err) < 0 ||
        privdrop_bound_capabilities(USERNS_CAP(SYS_ADMIN) | USERNS_CAP(SYS_PTRACE), err) < 0 ||
        enter_close_descriptors(MSG_FDS(job->channel, job->shared->filter), err) < 0)
        return -1;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    execve(argv.line[0], argv.line, environment.line);
    _exit(1); /* the channel has moved; the server sees it close */
}

/* The worker stays behind: an interpreter that is loading or stuck would not end by itself. */
int warm_run(const struct launcher_job *job, struct error *err)
{
    pid_t pid = _Fork();
    /* With no events asked for, only a hang-up shows. */
    struct pollfd ends[] = {{.fd = job->channel}, {.events = POLLIN}};

    if (pid < 0)
        return error_errno(err, "start the warm interpreter");
    if (pid == 0)
        return become_interpreter(job, err);
    prctl(PR_SET_NAME, "alcove-warm");
    ends[1].fd = pidfd_open(pid, 0);
    if (ends[1].fd >= 0)
        poll(ends, COUNT_OF(ends), -1);
    kill(pid, SIGKILL);
    waitpid(pid, NULL, 0);
    _exit(0);
}
