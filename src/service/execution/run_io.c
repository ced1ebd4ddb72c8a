#include "service/execution/run_io.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <time.h>

#include "alcove/base/log.h"
#include "alcove/base/mem.h"
#include "alcove/base/pipes.h"
#include "alcove/sandbox/context.h"
#include "alcove/service/execution/run_context.h"
#include "alcove/service/execution/run_events.h"
#include "alcove/service/execution/run_store.h"
#include "alcove/service/runs/console.h"
#include "service/execution/server_watch.h"
#include "service/lifecycle/lifecycle.h"

/* How long killed processes may take to go before the whole sandbox is stopped. */
#define KILL_GRACE_MS 30000
/* How often a cell that waits for its reader is checked for having been ended by somebody else. */
#define CELL_CHECK_MS 250
/* New output is stored after a second, and a second later for each 64 KB to be written. */
#define SAVE_AFTER_MS 1000
#define SAVE_BYTES_PER_MS 64
/* How long a terminal's echo of a key is held back because a secret begins with it. */
#define ECHO_WAIT_MS 40
/* More than a terminal buffers. It does not tell how much that is. */
#define TERMINAL_REST_BYTES (256 << 10)
/*
 * Reading output is the daemon's work, which no sandbox's limit covers. Past what is stored of a
 * run, a sandbox's runs together get a tenth of a core for it, after a burst. Their writes wait.
 */
#define OUTPUT_SHARE 10
#define OUTPUT_BURST_US 100000

struct run_io {
    struct run_job *job;
    struct run *run;
    struct sandbox_process *process;
    bool open[RUN_STREAMS];
    bool on_terminal, has_input;
    size_t fed;
    uint64_t bytes_read;
    int64_t used_us;            /* of the thread's time when it was last charged, or 0 */
    int64_t read_at;            /* output is left unread until then; monotonic */
    int64_t save_at;            /* monotonic; CLOCK_NEVER while all of it is stored */
    enum run_status stopped_as; /* RUN_RUNNING until it is killed */
    int64_t deadline;
    /* At most one of these has a time to look. */
    struct server_watch_start starting;
    struct server_watch_idle idle;
    bool is_found_serving;
    struct mask_stream masking[RUN_STREAMS];
    char chunk[CAPTURE_CHUNK];
};

static void save_output(struct run_io *io)
{
    struct error err;

    io->save_at = CLOCK_NEVER;
    if (io->run->serial && run_store_save(io->run, &err) < 0)
        log_warn("store the output of the run %s: %s", io->run->id, err.detail);
}

static void keep_piece(struct run_io *io, size_t stream, const char *bytes, size_t length,
                       struct mask *mask)
{
    const struct capture *output = io->run->output; /* only this thread changes it */

    if (!io->job->own_shell)
        run_events_add_output(io->run, stream, bytes, length, mask);
    if (!io->job->own_shell && io->save_at == CLOCK_NEVER)
        io->save_at = clock_mono_ms() + SAVE_AFTER_MS +
                      (int64_t)(output[0].text.length + output[1].text.length) / SAVE_BYTES_PER_MS;
    if (io->run->console)
        console_add_output(io->run->console, stream, bytes, length);
}

/* Only masked output reaches a console or a capture, and so a reply, a stream or the database. */
static void keep(struct run_io *io, size_t stream, size_t length, bool last)
{
    AUTO(mask_unref) struct mask *mask = sandbox_mask(io->job->lease.sandbox);
    AUTO_BUF struct buf masked = BUF_INIT(SIZE_MAX / 4);

    if (!mask && io->masking[stream].pending.length == 0) {
        if (length)
            keep_piece(io, stream, io->chunk, length, NULL);
        return;
    }
    mask_pass(mask, &io->masking[stream], io->chunk, length, last, &masked);
    for (size_t at = 0; at < masked.length; at += CAPTURE_CHUNK)
        keep_piece(io, stream, masked.data + at, MIN(masked.length - at, CAPTURE_CHUNK), mask);
}

static size_t read_output(struct run_io *io, size_t stream, size_t most)
{
    ssize_t got = read(io->process->output[stream], io->chunk, MIN(most, sizeof(io->chunk)));

    if (got > 0)
        keep(io, stream, (size_t)got, false);
    else if (got == 0 || (errno != EAGAIN && errno != EINTR))
        io->open[stream] = false;
    return got > 0 ? (size_t)got : 0;
}

static int64_t thread_time_us(void)
{
    struct timespec used;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return (int64_t)used.tv_sec * 1000000 + used.tv_nsec / 1000;
}

/* Charges all that the thread has done since the last time, the waiting for output included. */
static void pace(struct run_io *io)
{

    const int64_t used = thread_time_us(), cost = io->used_us ? used - io->used_us : 0;
    const int64_t after = slot_charge_output(io->job->lease.slot, cost * OUTPUT_SHARE);

    io->used_us = used;
    io->read_at = (after - (int64_t)OUTPUT_BURST_US * OUTPUT_SHARE) / 1000;
}

/* Only what is there now: a child that lives on could write for ever. */
static void read_rest(struct run_io *io, size_t stream)
{
    int waiting = 0;

    if (ioctl(io->process->output[stream], FIONREAD, &waiting) < 0)
        waiting = 0;
    else if (io->on_terminal)
        waiting = TERMINAL_REST_BYTES;
    for (size_t left = (size_t)waiting, got = 1; left && got; left -= got)
        got = read_output(io, stream, left);
    keep(io, stream, 0, true);
    buf_release(&io->masking[stream].pending);
    lock_take(&io->run->lock);
    capture_end(&io->run->output[stream]);
    lock_release(&io->run->lock);
}

static void feed(struct run_io *io)
{
    const struct run_plan *plan = &io->job->plan;
    size_t left = plan->input_length - io->fed;
    ssize_t wrote = left ? write(io->process->input, plan->input + io->fed, left) : 0;

    if (wrote > 0)
        io->fed += (size_t)wrote;
    /* A program is free to leave its input unread. */
    if (wrote < 0 && errno != EAGAIN && errno != EINTR)
        io->fed = plan->input_length;
    io->has_input = io->fed < plan->input_length;
    if (!io->has_input && io->run->console)
        io->has_input = console_deliver(io->run->console, io->job->lease.sandbox, io->process);
    else if (!io->has_input)
        scope_close(&io->process->input);
}

/* Does nothing if the conversation has moved on to another sandbox. */
static void change_state(const struct lease *lease,
                         int (*change)(struct sandbox_slot *, struct error *))
{
    struct error err;
    SLOT_LOCK(lease->slot);

    if (slot_sandbox(lease->slot) == lease->sandbox && change(lease->slot, &err) < 0)
        log_warn("change the state of a run's sandbox: %s", err.detail);
}

static void kill_as(struct run_io *io, enum run_status status)
{
    struct lease *lease = &io->job->lease;

    io->stopped_as = status;
    io->starting.look_at = io->idle.look_at = CLOCK_NEVER;
    io->deadline = clock_mono_ms() + KILL_GRACE_MS;
    lease_change(lease, LEASE_RUN);
    change_state(lease, lifecycle_resume);
    /* The daemon is stopping, and will find the sandbox without this program. */
    if (status == RUN_INTERRUPTED)
        change_state(lease, lifecycle_note_programs_ended);
    if (io->job->cell)
        context_interrupt(io->job->cell);
    else
        lease->sandbox->ops->kill(lease->sandbox, io->process);
}

static void handle_alarm(struct run_io *io)
{
    struct lease *lease = &io->job->lease;
    enum lease_kind usual = lease->kind;
    eventfd_t count;

    eventfd_read(io->run->wake_fd, &count);
    if (io->run->stop_as != RUN_RUNNING) {
        kill_as(io, io->run->stop_as);
        return;
    }
    if (!io->run->console || !console_take_changes(io->run->console))
        return;
    if (usual == LEASE_IDLE)
        lease_change(lease, LEASE_FILES);
    change_state(lease, lifecycle_resume);
    feed(io);
    lease_change(lease, usual);
}

/* Fewer bytes than the shortest secret, which a person may have typed and waits to see. */
static bool holds_echo(const struct run_io *io)
{
    size_t held = io->masking[0].pending.length;

    return io->on_terminal && held > 0 && held < MASK_SHORTEST;
}

/* A cell, or a process on another host, is seen to end only once all of its output was read. */
static bool is_ending(const struct run_io *io)
{
    struct sandbox *sandbox = io->job->lease.sandbox;
    struct context_cell *cell = io->job->cell;

    return io->stopped_as != RUN_RUNNING ||
           (cell && (context_is_ending(cell) || !sandbox->ops->alive(sandbox)));
}

/* The monotonic time until which a stream is left unread, so that the program's writes wait. */
static int64_t unread_until(const struct run_io *io, size_t stream, int64_t now)
{
    struct run *run = io->run;
    int64_t until = run->console                        ? console_wait_until(run->console, stream)
                    : run_events_is_behind(run, stream) ? CLOCK_NEVER
                                                        : 0;

    if (until <= now || is_ending(io))
        return io->read_at;
    return MAX(io->read_at, io->job->cell ? now + CELL_CHECK_MS : until);
}

/* Gives the stream's descriptor if it is to be read now, and else brings *wake_at forward. */
static int watch_output(const struct run_io *io, size_t stream, int64_t *wake_at)
{
    int64_t now = clock_mono_ms(), until = unread_until(io, stream, now);

    if (until > now)
        *wake_at = MIN(*wake_at, until);
    return until <= now && io->open[stream] ? io->process->output[stream] : -1;
}

static void watch_for_server(struct run_io *io, int64_t now)
{
    bool is_overdue = now >= io->deadline;

    if (now >= io->starting.look_at && !server_watch_is_starting(&io->starting, io->job)) {
        io->starting.look_at = CLOCK_NEVER;
        run_settle(io->run);
    }
    if (io->idle.look_at == CLOCK_NEVER || (now < io->idle.look_at && !is_overdue))
        return;
    if (server_watch_is_serving(&io->idle, io->job, io->bytes_read, is_overdue)) {
        io->idle.look_at = io->deadline = CLOCK_NEVER;
        io->is_found_serving = true;
    } else if (is_overdue && io->idle.quiet_since) {
        run_notice(io->run, "server_killed",
                   "It was listening on port %u. To leave a server running, start it in the "
                   "background: `COMMAND >log 2>&1 &`.",
                   io->idle.last.port);
    }
}

/* False once the process has ended, or can't be ended. */
static bool step(struct run_io *io)
{
    enum {
        OUTPUT,
        ENDED = RUN_STREAMS,
        INPUT,
        ALARM,
        WATCHED
    };
    const struct sandbox_process *process = io->process;
    bool killed = io->stopped_as != RUN_RUNNING;
    int64_t now = clock_mono_ms();
    bool is_paced = now < io->read_at;
    int64_t look_at = MIN(io->starting.look_at, io->idle.look_at);
    int64_t wake_at = MIN(MIN(io->deadline, io->save_at), look_at);
    const int out = watch_output(io, 0, &wake_at), errors = watch_output(io, 1, &wake_at);
    bool echoes = out >= 0 && holds_echo(io);
    struct pollfd watched[WATCHED] = {[OUTPUT] = {out, POLLIN, 0},
                                      [OUTPUT + 1] = {errors, POLLIN, 0},
                                      [ENDED] = {process->ended, POLLIN, 0},
                                      [INPUT] = {io->has_input ? process->input : -1, POLLOUT, 0},
                                      [ALARM] = {killed ? -1 : io->run->wake_fd, POLLIN, 0}};

    /* A failure shows as nothing to do. */
    if (!poll(watched, WATCHED, echoes ? ECHO_WAIT_MS : clock_timeout(wake_at)) && echoes)
        keep(io, 0, 0, true);
    if (watched[ENDED].revents)
        return false;
    for (size_t stream = 0; stream < RUN_STREAMS; stream++)
        if (watched[OUTPUT + stream].revents)
            io->bytes_read += read_output(io, stream, SIZE_MAX);
    if (!is_paced && io->bytes_read > CAPTURE_MAX)
        pace(io);
    if (watched[INPUT].revents & POLLHUP) /* of a terminal that nothing has open any more */
        io->has_input = false;
    else if (watched[INPUT].revents)
        feed(io);
    if (watched[ALARM].revents)
        handle_alarm(io);
    if (clock_mono_ms() >= io->save_at)
        save_output(io);
    now = clock_mono_ms();
    watch_for_server(io, now);
    if (now >= io->deadline && io->stopped_as == RUN_RUNNING)
        kill_as(io, RUN_TIMED_OUT);
    else if (now >= io->deadline)
        change_state(&io->job->lease, lifecycle_stop);
    return !killed || clock_mono_ms() < io->deadline;
}

/* A console's client gets the bytes as they are. */
static void notice_encoding(struct run *run)
{
    if (!run->console && (run->output[0].not_utf8 || run->output[1].not_utf8))
        run_notice(run, "not_utf8",
                   "The output has bytes that are not UTF-8, which are shown as U+FFFD. If it is "
                   "text in another encoding, decode it as that, as with `iconv -f windows-1252 -t "
                   "utf-8`. If it is binary, use `od` or `base64`.");
}

static void notice_drops(const struct run_job *job, const struct sandbox_exit *exit)
{
    atomic_uint *told = &job->lease.sandbox->drops_told;

    if (!job->run->console && exit->drops > *told &&
        atomic_exchange(told, exit->drops) < exit->drops)
        run_notice(job->run, "output_dropped",
                   "A program printed after the run that started it had ended, and that output was "
                   "dropped. To keep it, `wait` for the program, redirect its output to a file "
                   "(`COMMAND >log 2>&1 &`), or use a background run.");
}

struct run_io *run_io_begin(struct run_job *job)
{
    struct run_io *io = mem_resize(NULL, 1, sizeof(struct run_io));

    io->job = job;
    io->run = job->run;
    io->process = &job->process;
    io->open[0] = io->open[1] = true;
    io->on_terminal = job->run->console && console_shape(job->run->console).terminal.columns;
    io->masking[0] = io->masking[1] = MASK_STREAM;
    io->fed = io->bytes_read = 0;
    io->used_us = io->read_at = 0;
    io->save_at = CLOCK_NEVER;
    io->stopped_as = RUN_RUNNING;
    io->deadline = job->timeout_ms ? job->started_at + job->timeout_ms : CLOCK_NEVER;
    io->starting = (struct server_watch_start){.look_at = CLOCK_NEVER};
    io->idle = (struct server_watch_idle){.look_at = CLOCK_NEVER};
    io->is_found_serving = false;
    if (job->run->in_background && job->awaits_servers)
        io->starting.look_at = job->started_at;
    else if (job->run->in_background)
        run_settle(job->run);
    else if (job->run->is_for_model && job->awaits_servers)
        io->idle.look_at = job->started_at + SERVER_WATCH_FIRST_LOOK_MS;
    feed(io);
    job->run->has_process = true;
    /* A background run's sandbox may have been paused before its thread began. */
    if (slot_is_conversation_paused(job->run->service, job->run->conversation))
        run_notice_pause(job->run);
    return io;
}

const struct observation *run_io_follow(struct run_io *io)
{
    io->is_found_serving = false;
    while (step(io))
        if (io->is_found_serving)
            return &io->idle.last;
    return NULL;
}

/* What they print meanwhile stays in the pipes, so that the run has the error of one that fails. */
static void await_children(struct run_io *io)
{
    struct server_watch_start watch = {.awaits_pause = io->run->is_for_model};
    int64_t began_at = clock_mono_ms();

    lease_change(&io->job->lease, LEASE_RUN);
    while (io->run->stop_as == RUN_RUNNING && clock_mono_ms() < io->deadline &&
           server_watch_is_starting(&watch, io->job))
        poll(NULL, 0, clock_timeout(watch.look_at));
    io->job->awaited_ms = clock_mono_ms() - began_at;
}

static void read_to_end(struct run_io *io)
{
    for (size_t stream = 0; stream < RUN_STREAMS; stream++)
        read_rest(io, stream);
    notice_encoding(io->run);
    run_set_mask(io->run, sandbox_mask(io->job->lease.sandbox));
}

static int collect_exit(struct run_io *io, struct sandbox_exit *exit, struct error *err)
{
    struct run_job *job = io->job;
    struct sandbox *sandbox = job->lease.sandbox;
    int result;

    if (job->cell) {
        read_to_end(io);
        return run_context_wait(job, exit, err);
    }
    if (!io->on_terminal && io->stopped_as == RUN_RUNNING)
        pipes_await_close(job->process.output);
    result = sandbox->ops->wait(sandbox, &job->process, exit, err);
    if (exit->left_children && job->awaits_servers && !io->run->is_settled)
        await_children(io);
    read_to_end(io);
    return result;
}

enum run_status run_io_end(struct run_io *owned, struct sandbox_exit *exit)
{
    AUTO_FREE struct run_io *io = owned;
    struct run_job *job = io->job;
    struct error err;

    job->run->has_process = false;
    if (job->run->console)
        console_detach(job->run->console);
    *exit = (struct sandbox_exit){.code = -1};
    if (collect_exit(io, exit, &err) < 0) {
        enum run_status reason = io->stopped_as != RUN_RUNNING ? io->stopped_as : job->run->stop_as;

        if (reason == RUN_RUNNING)
            run_notice(job->run, "run_interrupted", "The run was cut short: %s", err.detail);
        return reason == RUN_RUNNING ? RUN_INTERRUPTED : reason;
    }
    notice_drops(job, exit);
    if (!exit->killed)
        return RUN_RUNNING;
    return io->stopped_as == RUN_RUNNING ? RUN_CANCELLED : io->stopped_as;
}
