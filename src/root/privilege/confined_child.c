#include "root/privilege/confined_child.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "alcove/base/scope.h"
#include "alcove/base/text.h"
#include "root/privilege/privdrop.h"
#include "root/privilege/server_seccomp.h"

#define LOG_MAX ((size_t)64 << 20)

static int confine(const struct confined_child_params *params, int output, int log, pid_t parent,
                   struct error *err)
{
    int null = open("/dev/null", O_RDONLY | O_CLOEXEC);

    if (dup2(output, STDOUT_FILENO) < 0 || dup2(log, STDERR_FILENO) < 0 || null < 0 ||
        dup2(null, STDIN_FILENO) < 0)
        return error_errno(err, "replace the standard descriptors");
    if (geteuid() == 0 && privdrop_enter(params->dir, err) < 0)
        return -1;
    /* The change of ids would clear this signal. */
    if (privdrop_close_others(&params->kept) < 0 || prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 ||
        getppid() != parent)
        return error_errno(err, "set a child process up");
    return params->has_network ? server_seccomp_load(err) : server_seccomp_load_offline(err);
}

int confined_child_start(struct confined_child *child, const struct confined_child_params *params,
                         struct error *err)
{
    AUTO_FD int output = memfd_create("output", MFD_CLOEXEC);
    AUTO_FD int log = memfd_create("log", MFD_CLOEXEC);
    const pid_t parent = getpid();
    pid_t pid;

    fflush(stdout); /* or the child would print that again */
    if (output < 0 || log < 0 || (pid = fork()) < 0)
        return error_errno(err, "start a process");
    if (pid == 0) {
        bool failed =
            confine(params, output, log, parent, err) < 0 || params->work(params->context, err) < 0;

        if (failed)
            fputs(err->detail, stdout);
        _exit(fflush(stdout) == EOF || failed);
    }
    *child = (struct confined_child){pid, TAKE_FD(output), TAKE_FD(log)};
    return 0;
}

/* The text may reach root's terminal. */
static int read_text(int file, struct buf *text, struct error *err)
{
    if (lseek(file, 0, SEEK_SET) < 0)
        return error_errno(err, "read what a child process wrote");
    if (buf_read_fd(text, file, err) < 0)
        return -1;
    text_hide_controls(text->data, text->length);
    return 0;
}

int confined_child_wait(struct confined_child *child, struct buf *output, struct error *err)
{
    AUTO_FD int output_file = child->output, log_file = child->log;
    AUTO_BUF struct buf log = BUF_INIT(LOG_MAX);
    int status;
    pid_t ended = TEMP_FAILURE_RETRY(waitpid(child->pid, &status, 0));

    child->pid = 0;
    if (ended < 0)
        return error_errno(err, "wait for a child process");
    if (read_text(log_file, &log, err) < 0 || read_text(output_file, output, err) < 0)
        return -1;
    fputs(buf_text(&log), stderr);
    if (WIFSIGNALED(status))
        return error_internal(err, "it was ended by a signal: %s", strsignal(WTERMSIG(status)));
    return status ? error_internal(err, "%s", buf_text(output)) : 0;
}

int confined_child_run(const struct confined_child_params *params, struct buf *output,
                       struct error *err)
{
    struct confined_child child;

    if (confined_child_start(&child, params, err) < 0)
        return -1;
    return confined_child_wait(&child, output, err);
}
