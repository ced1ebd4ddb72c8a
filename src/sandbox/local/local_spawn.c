#include "sandbox/local/local_spawn.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "alcove/base/clock.h"
#include "alcove/base/fs.h"
#include "alcove/base/pipes.h"
#include "sandbox/local/interpreters.h"
#include "sandbox/local/local_egress.h"
#include "sandbox/wire_codec.h"

#define SEND_WAIT_MS 1000

static int encode(struct local_sandbox *instance, const struct sandbox_program *program,
                  struct error *err)
{
    AUTO_BUF struct buf bytes = {.limit = WIRE_PROGRAM_MAX, .secret = true};
    int result;

    lock_take(&instance->lock);
    result = wire_codec_program(program, instance->environment, WIRE_SCRIPTS, &bytes, err);
    lock_release(&instance->lock);
    return result < 0 ? -1 : fs_sealed("program", bytes.data, bytes.length, err);
}

/* With `warm`, a spare is asked for too, if the interpreter is ready to give one. */
static int open_channel(struct local_sandbox *instance, bool warm, struct error *err)
{
    static const struct wire_guest_request request = {.op = WIRE_PROCESS};
    struct interpreters *interpreters = instance->local->interpreters;
    AUTO_FD int for_init = -1, for_spare = -1;
    int channel;

    if (warm && interpreters_check(interpreters, &instance->spec) == INTERPRETERS_READY &&
        msg_pair(&for_init, &for_spare, err) < 0)
        return -1;
    channel = local_sandbox_ask_init(instance, &request, for_init, err);
    if (channel >= 0 && for_spare >= 0)
        interpreters_request_spare(interpreters, &instance->spec, instance->init, for_spare);
    return channel;
}

static void replace_spare(struct local_sandbox *instance, bool warm, int channel)
{
    scope_close(&(int){atomic_exchange(&instance->spares[warm], channel)});
}

void local_spawn_drop_spares(struct local_sandbox *instance)
{
    replace_spare(instance, false, -1);
    replace_spare(instance, true, -1);
}

/* It stands in for no run yet, so a failure here only makes the next one ask for itself. */
static int request_spare(struct local_sandbox *instance, bool warm)
{
    if (warm &&
        (!instance->can_be_warm ||
         interpreters_check(instance->local->interpreters, &instance->spec) != INTERPRETERS_READY))
        return -1;
    return open_channel(instance, warm, &(struct error){0});
}

void local_spawn_prepare(struct local_sandbox *instance)
{
    AUTO_FD int warm = request_spare(instance, true);
    int64_t deadline = clock_mono_ms() + LOCAL_SANDBOX_WAIT_MS;
    struct wire_reply reply;
    struct error err;

    local_egress_add_trust(instance);
    replace_spare(instance, false, request_spare(instance, false));
    if (warm >= 0 && local_sandbox_receive(warm, &reply, NULL, deadline, &err) == 0 && reply.warm)
        replace_spare(instance, true, TAKE_FD(warm));
}

/* Init closes the channel of a spare that has waited long, or that code has killed. */
static int take_spare(struct local_sandbox *instance, bool warm)
{
    AUTO_FD int channel = atomic_exchange(&instance->spares[warm], -1);
    struct pollfd closed = {.fd = channel};

    return channel >= 0 && poll(&closed, 1, 0) == 0 ? TAKE_FD(channel) : -1;
}

/* If init has gone meanwhile, the program may have run, and `ended` shows the rest. */
static int receive_pid(struct sandbox_process *process, int64_t deadline, struct error *err)
{
    AUTO_FDS struct msg_fds master = {0};
    struct wire_reply reply;

    if (local_sandbox_receive(process->ended, &reply, &master, deadline, err) < 0)
        return err->errnum ? 0 : -1;
    process->pid = reply.pid;
    if (master.count == 0)
        return 0;
    scope_close(&process->output[1]);
    if (fcntl(master.fd[0], F_SETFL, O_NONBLOCK) < 0 ||
        dup3(master.fd[0], process->input, O_CLOEXEC) < 0 ||
        dup3(master.fd[0], process->output[0], O_CLOEXEC) < 0)
        return error_errno(err, "set a terminal up");
    return 0;
}

static int start(struct local_sandbox *instance, const struct sandbox_program *program,
                 struct sandbox_process *process, struct error *err)
{
    struct wire_process_request request;
    int helper = program->helper == SANDBOX_FS_HELPER ? instance->local->fs_helper_program
                                                      : instance->local->archive_program;
    AUTO_FDS struct msg_fds fds = {1, {encode(instance, program, err)}};
    bool warm = program->language && program->language->has_warm_process && instance->can_be_warm &&
                !program->user && !program->wants_pid && !program->terminal.columns;
    int64_t deadline = clock_mono_ms() + LOCAL_SANDBOX_WAIT_MS;
    struct wire_reply reply;

    if (fds.fd[WIRE_FD_PROGRAM] < 0 || wire_codec_start(program, &request, err) < 0 ||
        pipes_add(true, &process->input, &fds, err) < 0 ||
        pipes_add(false, &process->output[0], &fds, err) < 0 ||
        pipes_add(false, &process->output[1], &fds, err) < 0)
        return -1;
    if (program->helper && (fds.fd[fds.count++] = fcntl(helper, F_DUPFD_CLOEXEC, 0)) < 0)
        return error_errno(err, "pass the driver's program");
    /* Init may let a spare go at this very moment. A run is then tried again; an archive is not. */
    process->warm = warm;
    process->uses_spare = !program->helper;
    process->ended = process->uses_spare ? take_spare(instance, warm) : -1;
    if (process->ended < 0 && (process->ended = open_channel(instance, warm, err)) < 0)
        return -1;
    /* If init has refused the channel, the reason is waiting there. */
    if (msg_send(process->ended, &request, sizeof(request), &fds, deadline, err) < 0 &&
        err->errnum != EPIPE)
        return local_sandbox_failed(instance, err);
    for (int replies = 0; replies < 2; replies++) {
        int result = local_sandbox_receive(process->ended, &reply, NULL, deadline, err);

        /* A silent init may yet start it, so that counts as started, and is never tried again. */
        if (result < 0 && err->errnum != ETIMEDOUT)
            return local_sandbox_failed(instance, err);
        if (result == 0 && reply.outcome == WIRE_STARTING)
            process->number = reply.number;
        if (result < 0 || reply.outcome == WIRE_STARTING)
            break;
    }
    return request.announce ? receive_pid(process, deadline, err) : 0;
}

int local_spawn_start(struct sandbox *sandbox, const struct sandbox_program *program,
                      struct sandbox_process *process, struct error *err)
{
    *process = SANDBOX_PROCESS_INIT;
    if (start(local_sandbox_of(sandbox), program, process, err) == 0)
        return 0;
    sandbox_process_close(process);
    return -1;
}

/* If init is gone, so is the process, and `ended` shows it. */
static void tell(const struct sandbox_process *process, enum wire_process_op op, int signal,
                 const struct msg_fds *fds)
{
    struct wire_process_request request = {.op = op, .signal = signal};
    struct error gone;

    msg_send(process->ended, &request, sizeof(request), fds, clock_mono_ms() + SEND_WAIT_MS, &gone);
}

void local_spawn_kill(struct sandbox *sandbox, struct sandbox_process *process)
{
    (void)sandbox;
    tell(process, WIRE_KILL, 0, NULL);
}

void local_spawn_signal(struct sandbox *sandbox, struct sandbox_process *process, int number)
{
    (void)sandbox;
    tell(process, WIRE_SIGNAL, number, NULL);
}

/* On a pipe it fails, which is all that is wanted. */
void local_spawn_resize(struct sandbox *sandbox, struct sandbox_process *process,
                        struct sandbox_window window)
{
    (void)sandbox;
    ioctl(process->output[0], TIOCSWINSZ,
          &(struct winsize){.ws_row = window.rows, .ws_col = window.columns});
}

int local_spawn_observe(struct sandbox *sandbox, const struct sandbox_process *process,
                        struct observation *seen, struct error *err)
{
    struct wire_guest_request request = {.op = WIRE_OBSERVE, .tag = process->number};
    struct wire_reply reply;

    if (local_sandbox_call_init(local_sandbox_of(sandbox), &request, -1, &reply, NULL, err) < 0)
        return -1;
    *seen = reply.observation;
    return 0;
}

int local_spawn_wait(struct sandbox *sandbox, struct sandbox_process *process,
                     struct sandbox_exit *exit, struct error *err)
{
    struct local_sandbox *instance = local_sandbox_of(sandbox);
    struct wire_reply reply;

    if (local_sandbox_receive(process->ended, &reply, NULL, 0, err) < 0)
        return local_sandbox_failed(instance, err);
    if (reply.outcome != WIRE_EXITED) {
        err->errnum = EBADMSG;
        return local_sandbox_failed(instance, err);
    }
    *exit = wire_codec_exit(&reply);
    return 0;
}

void local_spawn_forget(struct sandbox *sandbox, struct sandbox_process *process)
{
    struct local_sandbox *instance = local_sandbox_of(sandbox);
    bool has_terminal = process->output[1] < 0;
    struct msg_fds open = {0};

    for (size_t i = 0; i < COUNT_OF(process->output) && !has_terminal; i++) {
        struct pollfd writers_gone = {.fd = process->output[i]};

        if (process->output[i] >= 0 && poll(&writers_gone, 1, 0) == 0)
            open.fd[open.count++] = process->output[i];
    }
    if (open.count && process->uses_spare)
        tell(process, WIRE_DRAIN, 0, &open);
    sandbox_process_close(process);
    if (process->uses_spare && !instance->single_run)
        replace_spare(instance, process->warm, request_spare(instance, process->warm));
}

int local_spawn_kill_tagged(struct sandbox *sandbox, uint64_t tag, struct error *err)
{
    struct wire_guest_request request = {.op = WIRE_KILL_TAGGED, .tag = tag};
    struct wire_reply reply;

    return local_sandbox_call_init(local_sandbox_of(sandbox), &request, -1, &reply, NULL, err);
}
