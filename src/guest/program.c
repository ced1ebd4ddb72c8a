#include "guest/program.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "alcove/base/clock.h"
#include "alcove/base/fs.h"
#include "alcove/base/mem.h"
#include "guest/login.h"

#define SPARE_FD 3
#define EXECUTABLE_FD 3
#define NOT_EXECUTABLE 126
#define NOT_FOUND 127

static char *take_string(char **at, const char *end)
{
    char *string = *at, *nul = string ? memchr(string, '\0', (size_t)(end - string)) : NULL;

    *at = nul ? nul + 1 : NULL;
    return string;
}

static char **take_strings(char **at, const char *end, uint32_t count)
{
    char **strings = mem_zero((size_t)count + 1, sizeof(*strings));

    for (uint32_t i = 0; i < count; i++)
        strings[i] = take_string(at, end);
    return strings;
}

static int parse(struct program *program, struct error *err)
{
    size_t length = program->bytes.length;
    struct wire_program header;
    char *at, *end;

    if (length < sizeof(header))
        return error_internal(err, "the program is cut short");
    memcpy(&header, program->bytes.data, sizeof(header));
    if (!header.argument_count || header.argument_count > length || header.variable_count > length)
        return error_internal(err, "the program is malformed");
    at = program->bytes.data + sizeof(header);
    end = program->bytes.data + length;
    program->cwd = take_string(&at, end);
    program->script_name = take_string(&at, end);
    program->argv = take_strings(&at, end, header.argument_count);
    program->environment = take_strings(&at, end, header.variable_count);
    if (!at || (size_t)(end - at) != header.script_length || strchr(program->script_name, '/'))
        return error_internal(err, "the program is malformed");
    program->script = at;
    program->script_length = header.script_length;
    return 0;
}

static int check_cwd(const char *cwd, struct error *err)
{
    AUTO_FD int fd = fs_openat2(AT_FDCWD, cwd, O_PATH | O_DIRECTORY, RESOLVE_NO_MAGICLINKS);

    return fd < 0 ? error_field(err, "cwd", "the sandbox has no folder %s", cwd) : 0;
}

int program_read(int file, struct program *program, struct error *err)
{
    program->bytes = (struct buf){.limit = WIRE_PROGRAM_MAX, .secret = true};
    if (lseek(file, 0, SEEK_SET) < 0)
        return error_errno(err, "read the program");
    if (buf_read_fd(&program->bytes, file, err) < 0 || parse(program, err) < 0)
        return -1;
    return check_cwd(program->cwd, err);
}

void program_release(struct program *program)
{
    buf_release(&program->bytes);
    free(TAKE(program->argv));
    free(TAKE(program->environment));
}

static int take_descriptors(const struct msg_fds *fds)
{
    if (dup2(fds->fd[WIRE_FD_STDIN], STDIN_FILENO) < 0 ||
        dup2(fds->fd[WIRE_FD_STDOUT], STDOUT_FILENO) < 0 ||
        dup2(fds->fd[WIRE_FD_STDERR], STDERR_FILENO) < 0)
        return -1;
    if (fds->count <= WIRE_FD_EXECUTABLE)
        return close_range(EXECUTABLE_FD, ~0U, 0);
    if (dup3(fds->fd[WIRE_FD_EXECUTABLE], EXECUTABLE_FD, O_CLOEXEC) < 0)
        return -1;
    return close_range(EXECUTABLE_FD + 1, ~0U, 0);
}

/* While the process still has CAP_SYS_ADMIN. The other way, no_new_privs, would break sudo. */
static int load_filter(const struct buf *filter)
{
    struct sock_fprog program = {.len = (uint16_t)(filter->length / sizeof(struct sock_filter)),
                                 .filter = (struct sock_filter *)(void *)filter->data};

    return (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program);
}

/* The launcher has already taken all others out of the bounding set. */
static int drop_capabilities(uint64_t keep)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct halves[] = {
        {.effective = (uint32_t)keep, .permitted = (uint32_t)keep},
        {.effective = (uint32_t)(keep >> 32), .permitted = (uint32_t)(keep >> 32)}};

    if (prctl(PR_CAPBSET_DROP, CAP_SYS_ADMIN) < 0)
        return -1;
    return (int)syscall(SYS_capset, &header, halves);
}

/* src/guest/warm.py takes the same steps for a warm run. */
static int confine(const struct guest *guest)
{
    sigset_t none;

    sigemptyset(&none);
    if (setsid() < 0 || unshare(CLONE_NEWCGROUP) < 0 || load_filter(&guest->filter) < 0 ||
        drop_capabilities(guest->setup.run_capabilities) < 0)
        return -1;
    return sigprocmask(SIG_SETMASK, &none, NULL);
}

static _Noreturn void exit_with_error(const char *what, int status)
{
    dprintf(STDERR_FILENO, "alcove: %s: %s\n", what, strerror(errno));
    _exit(status);
}

static _Noreturn void execute(const struct program *program,
                              const struct wire_process_request *request, bool by_descriptor)
{
    struct error err;

    if (request->columns && ioctl(STDIN_FILENO, TIOCSCTTY, 0) < 0)
        exit_with_error("cannot take the terminal", PROGRAM_NOT_STARTED);
    environ = program->environment; /* execvp() takes PATH from here */
    if (*request->user && login_become(request->user, request->columns, &err) < 0) {
        dprintf(STDERR_FILENO, "alcove: %s\n", err.detail);
        _exit(PROGRAM_NOT_STARTED);
    }
    if (chdir(program->cwd) < 0)
        exit_with_error(program->cwd, PROGRAM_NOT_STARTED);
    if (by_descriptor) {
        fexecve(EXECUTABLE_FD, program->argv, environ);
        exit_with_error(program->argv[0], NOT_EXECUTABLE);
    }
    execvp(program->argv[0], program->argv);
    /* An imported template may have only the plain shell. */
    if (errno == ENOENT && *program->script_name && strcmp(program->argv[0], "bash") == 0) {
        program->argv[0] = "sh"; /* busybox goes by this name */
        execvp("sh", program->argv);
    }
    exit_with_error(program->argv[0], errno == ENOENT ? NOT_FOUND : NOT_EXECUTABLE);
}

_Noreturn void program_execute(const struct program *program,
                               const struct wire_process_request *request,
                               const struct msg_fds *fds)
{
    if (take_descriptors(fds) < 0)
        _exit(PROGRAM_NOT_STARTED);
    execute(program, request, fds->count > WIRE_FD_EXECUTABLE);
}

/* Like init, it is not dumpable, so no run can look into it while it waits. */
_Noreturn void program_await(const struct guest *guest, int socket)
{
    struct wire_process_request request;
    struct program program = {0};
    struct msg_fds fds = {0};
    struct error err;
    int failure;

    if (dup2(socket, SPARE_FD) < 0 || close_range(SPARE_FD + 1, ~0U, 0) < 0)
        _exit(PROGRAM_NOT_STARTED);
    prctl(PR_SET_NAME, "alcove-spare");
    failure = confine(guest) < 0 ? errno : 0;
    if (msg_receive(SPARE_FD, &request, sizeof(request), &fds, CLOCK_NEVER, &err) < 0 ||
        program_read(fds.fd[WIRE_FD_PROGRAM], &program, &err) < 0 || take_descriptors(&fds) < 0)
        _exit(PROGRAM_NOT_STARTED);
    errno = failure;
    if (failure)
        exit_with_error("cannot confine the run", PROGRAM_NOT_STARTED);
    execute(&program, &request, fds.count > WIRE_FD_EXECUTABLE);
}
