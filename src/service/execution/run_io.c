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
#include "alcove/service/execution/run_events.h"
#include "alcove/service/execution/run_store.h"
#include "alcove/service/runs/console.h"
#include "service/lifecycle/lifecycle.h"

/* How long killed processes may take to go before the whole sandbox is stopped. */
#define KILL_GRACE_MS 30000
/* How often a cell that waits for its reader is checked for having been ended by somebody else. */
#define CELL_CHECK_MS 250
/* The trace gets new output after a second, and a second later for each 64 KB that it must write.
 */
#define SAVE_AFTER_MS 1000
#define SAVE_BYTES_PER_MS 64
/* How long a terminal's echo of a key is held back because a secret begins with it. */
#define ECHO_WAIT_MS 40
/* More than a terminal buffers. It does not tell how much that is. */
#define TERMINAL_REST_BYTES (256 << 10)
/*
 * Reading output is the daemon's work, which no sandbox's limit covers. Past what a run's trace
 * keeps, a sandbox's runs together get a tenth of a core for it, after a burst. Their writes wait.
 */
#define OUTPUT_SHARE 10
#define OUTPUT_BURST_US 100000

struct pump {
    struct run_job *job;
    struct run *run;
    struct sandbox_process *process;
    bool open[RUN_STREAMS];
    bool on_terminal, has_input;
    size_t fed;
    uint64_t bytes_read;
    int64_t used_us;            /* of the thread's time when it was last charged, or 0 */
    int64_t read_at;            /* output is left unread until then; monotonic */
    int64_t save_at;            /* monotonic; CLOCK_NEVER while the trace has all of it */
    enum run_status stopped_as; /* RUN_RUNNING until it is killed */
    int64_t deadline;
    struct mask_stream masking[RUN_STREAMS];
    char chunk[CAPTURE_CHUNK];
};

static void capture_piece(struct pump *pump, size_t stream, const char *bytes, size_t length)
{
    const struct capture *output = pump->run->output; /* only this thread changes it */

    run_events_add_output(pump->run, stream, bytes, length);
    if (pump->save_at == CLOCK_NEVER)
        pump->save_at =
            clock_mono_ms() + SAVE_AFTER_MS +
            (int64_t)(output[0].text.length + output[1].text.length) / SAVE_BYTES_PER_MS;
}

static void save_output(struct pump *pump)
{
    struct error err;

    pump->save_at = CLOCK_NEVER;
    if (run_store_save(pump->run, &err) < 0)
        log_warn("store the output of the run %s: %s", pump->run->id, err.detail);
}

static void keep_piece(struct pump *pump, size_t stream, const char *bytes, size_t length)
{
    if (!pump->job->own_shell)
        capture_piece(pump, stream, bytes, length);
    if (pump->run->console)
        console_add_output(pump->run->console, stream, bytes, length);
}

/* Nothing reaches a console or a capture, and so a reply, a stream or a trace, but through the
 * mask. */
static void keep(struct pump *pump, size_t stream, size_t length, bool last)
{
    AUTO(mask_unref) struct mask *mask = sandbox_mask(pump->job->lease.sandbox);
    AUTO_BUF struct buf masked = BUF_INIT(SIZE_MAX / 4);

    if (!mask && pump->masking[stream].pending.length == 0) {
        if (length)
            keep_piece(pump, stream, pump->chunk, length);
        return;
    }
    mask_pass(mask, &pump->masking[stream], pump->chunk, length, last, &masked);
    for (size_t at = 0; at < masked.length; at += CAPTURE_CHUNK)
        keep_piece(pump, stream, masked.data + at,
                   masked.length - at < CAPTURE_CHUNK ? masked.length - at : CAPTURE_CHUNK);
}

static size_t read_output(struct pump *pump, size_t stream, size_t most)
{
    ssize_t got = read(pump->process->output[stream], pump->chunk,
                       most < sizeof(pump->chunk) ? most : sizeof(pump->chunk));

    if (got > 0)
        keep(pump, stream, (size_t)got, false);
    else if (got == 0 || (errno != EAGAIN && errno != EINTR))
        pump->open[stream] = false;
    return got > 0 ? (size_t)got : 0;
}

static int64_t thread_time_us(void)
{
    struct timespec used;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return (int64_t)used.tv_sec * 1000000 + used.tv_nsec / 1000;
}

/* Charges all that the thread has done since the last time, the waiting for output included. */
static void pace(struct pump *pump)
{

    const int64_t used = thread_time_us(), cost = pump->used_us ? used - pump->used_us : 0;
    const int64_t after = slot_charge_output(pump->job->lease.slot, cost * OUTPUT_SHARE);

    pump->used_us = used;
    pump->read_at = (after - (int64_t)OUTPUT_BURST_US * OUTPUT_SHARE) / 1000;
}

/* Only what is there now: a child that lives on could write for ever. */
static void read_rest(struct pump *pump, size_t stream)
{
    int waiting = 0;

    if (ioctl(pump->process->output[stream], FIONREAD, &waiting) < 0)
        waiting = 0;
    else if (pump->on_terminal)
        waiting = TERMINAL_REST_BYTES;
    for (size_t left = (size_t)waiting, got = 1; left && got; left -= got)
        got = read_output(pump, stream, left);
    keep(pump, stream, 0, true);
    buf_release(&pump->masking[stream].pending);
    lock_take(&pump->run->lock);
    capture_end(&pump->run->output[stream]);
    lock_release(&pump->run->lock);
}

static void feed(struct pump *pump)
{
    const struct run_plan *plan = &pump->job->plan;
    size_t left = plan->input_length - pump->fed;
    ssize_t wrote = left ? write(pump->process->input, plan->input + pump->fed, left) : 0;

    if (wrote > 0)
        pump->fed += (size_t)wrote;
    /* A program is free to leave its input unread. */
    if (wrote < 0 && errno != EAGAIN && errno != EINTR)
        pump->fed = plan->input_length;
    pump->has_input = pump->fed < plan->input_length;
    if (!pump->has_input && pump->run->console)
        pump->has_input =
            console_deliver(pump->run->console, pump->job->lease.sandbox, pump->process);
    else if (!pump->has_input)
        scope_close(&pump->process->input);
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

static void kill_as(struct pump *pump, enum run_status status)
{
    struct lease *lease = &pump->job->lease;

    pump->stopped_as = status;
    pump->deadline = clock_mono_ms() + KILL_GRACE_MS;
    lease_change(lease, LEASE_RUN);
    change_state(lease, lifecycle_resume);
    /* The daemon is stopping, and will find the sandbox without this program. */
    if (status == RUN_INTERRUPTED)
        change_state(lease, lifecycle_note_programs_ended);
    run_job_kill(pump->job);
}

static enum run_status asked_to_stop(struct run *run)
{
    LOCK(&run->lock);

    return run->stop_as;
}

static void attend_alarm(struct pump *pump)
{
    struct lease *lease = &pump->job->lease;
    enum lease_kind usual = lease->kind;
    enum run_status stop_as;
    eventfd_t count;

    eventfd_read(pump->run->wake_fd, &count);
    if ((stop_as = asked_to_stop(pump->run)) != RUN_RUNNING) {
        kill_as(pump, stop_as);
        return;
    }
    if (!pump->run->console || !console_take_changes(pump->run->console))
        return;
    if (usual == LEASE_IDLE)
        lease_change(lease, LEASE_FILES);
    change_state(lease, lifecycle_resume);
    feed(pump);
    lease_change(lease, usual);
}

/* Fewer bytes than the shortest secret, which a person may have typed and waits to see. */
static bool holds_echo(const struct pump *pump)
{
    size_t held = pump->masking[0].pending.length;

    return pump->on_terminal && held > 0 && held < MASK_SHORTEST;
}

/* A cell, or a process on another host, is seen to end only once all of its output was read. */
static bool is_ending(const struct pump *pump)
{
    struct sandbox *sandbox = pump->job->lease.sandbox;
    struct context_cell *cell = pump->job->cell;

    return pump->stopped_as != RUN_RUNNING ||
           (cell && (context_is_ending(cell) || !sandbox->ops->alive(sandbox)));
}

/* The monotonic time until which a stream is left unread, so that the program's writes wait. */
static int64_t unread_until(const struct pump *pump, size_t stream, int64_t now)
{
    struct run *run = pump->run;
    int64_t until = run->console                        ? console_wait_until(run->console, stream)
                    : run_events_is_behind(run, stream) ? CLOCK_NEVER
                                                        : 0;

    if (until <= now || is_ending(pump))
        return pump->read_at;
    return MAX(pump->read_at, pump->job->cell ? now + CELL_CHECK_MS : until);
}

/* Gives the stream's descriptor if it is to be read now, and else brings *wake_at forward. */
static int watch_output(const struct pump *pump, size_t stream, int64_t *wake_at)
{
    int64_t now = clock_mono_ms(), until = unread_until(pump, stream, now);

    if (until > now)
        *wake_at = MIN(*wake_at, until);
    return until <= now && pump->open[stream] ? pump->process->output[stream] : -1;
}

/* False once the process has ended, or can't be ended. */
static bool step(struct pump *pump)
{
    enum {
        OUTPUT,
        ENDED = RUN_STREAMS,
        INPUT,
        ALARM,
        WATCHED
    };
    const struct sandbox_process *process = pump->process;
    bool killed = pump->stopped_as != RUN_RUNNING;
    bool is_paced = clock_mono_ms() < pump->read_at;
    int64_t wake_at = MIN(pump->deadline, pump->save_at);
    const int out = watch_output(pump, 0, &wake_at), errors = watch_output(pump, 1, &wake_at);
    bool echoes = out >= 0 && holds_echo(pump);
    struct pollfd watched[WATCHED] = {[OUTPUT] = {out, POLLIN, 0},
                                      [OUTPUT + 1] = {errors, POLLIN, 0},
                                      [ENDED] = {process->ended, POLLIN, 0},
                                      [INPUT] = {pump->has_input ? process->input : -1, POLLOUT, 0},
                                      [ALARM] = {killed ? -1 : pump->run->wake_fd, POLLIN, 0}};

    /* A failure shows as nothing to do. */
    if (!poll(watched, WATCHED, echoes ? ECHO_WAIT_MS : clock_timeout(wake_at)) && echoes)
        keep(pump, 0, 0, true);
    if (watched[ENDED].revents)
        return false;
    for (size_t stream = 0; stream < RUN_STREAMS; stream++)
        if (watched[OUTPUT + stream].revents)
            pump->bytes_read += read_output(pump, stream, SIZE_MAX);
    if (!is_paced && pump->bytes_read > CAPTURE_MAX)
        pace(pump);
    if (watched[INPUT].revents & POLLHUP) /* of a terminal that nothing has open any more */
        pump->has_input = false;
    else if (watched[INPUT].revents)
        feed(pump);
    if (watched[ALARM].revents)
        attend_alarm(pump);
    if (clock_mono_ms() >= pump->save_at)
        save_output(pump);
    if (clock_mono_ms() >= pump->deadline && pump->stopped_as == RUN_RUNNING)
        kill_as(pump, RUN_TIMED_OUT);
    else if (clock_mono_ms() >= pump->deadline)
        change_state(&pump->job->lease, lifecycle_stop);
    return !killed || clock_mono_ms() < pump->deadline;
}

/* A console's client gets the bytes as they are. */
static void tell_of_encoding(struct run *run)
{
    if (!run->console && (run->output[0].not_utf8 || run->output[1].not_utf8))
        run_notice(run, "not_utf8",
                   "The output has bytes that are not UTF-8, which are shown as U+FFFD. If it is "
                   "text in another encoding, decode it as that, as with `iconv -f windows-1252 -t "
                   "utf-8`. If it is binary, use `od` or `base64`.");
}

static void tell_of_drops(const struct run_job *job, const struct sandbox_exit *exit)
{
    atomic_uint *told = &job->lease.sandbox->drops_told;

    if (!job->run->console && exit->drops > *told &&
        atomic_exchange(told, exit->drops) < exit->drops)
        run_notice(job->run, "output_dropped",
                   "A program printed after the run that started it had ended, and that output was "
                   "dropped. To keep it, `wait` for the program, redirect its output to a file "
                   "(`COMMAND >log 2>&1 &`), or use a background run.");
}

enum run_status run_io_loop(struct run_job *job, struct sandbox_exit *exit)
{
    AUTO_FREE struct pump *pump = mem_resize(NULL, 1, sizeof(struct pump));
    struct error err;

    pump->job = job;
    pump->run = job->run;
    pump->process = &job->process;
    pump->open[0] = pump->open[1] = true;
    pump->on_terminal = job->run->console && console_shape(job->run->console).terminal.columns;
    pump->masking[0] = pump->masking[1] = MASK_STREAM;
    pump->fed = pump->bytes_read = 0;
    pump->used_us = pump->read_at = 0;
    pump->save_at = CLOCK_NEVER;
    pump->stopped_as = RUN_RUNNING;
    pump->deadline = job->timeout_ms ? job->started_at + job->timeout_ms : CLOCK_NEVER;
    feed(pump);
    job->run->has_process = true;
    /* A background run's sandbox may have been paused before its thread began. */
    if (slot_is_conversation_paused(job->run->service, job->run->conversation))
        run_notice_pause(job->run);
    while (step(pump))
        continue;
    job->run->has_process = false;
    if (job->run->console)
        console_detach(job->run->console);
    if (!job->cell && !pump->on_terminal && pump->stopped_as == RUN_RUNNING)
        pipes_await_close(job->process.output);
    for (size_t stream = 0; stream < RUN_STREAMS; stream++)
        read_rest(pump, stream);
    tell_of_encoding(job->run);
    run_set_mask(job->run, sandbox_mask(job->lease.sandbox));
    *exit = (struct sandbox_exit){.code = -1};
    if (run_job_wait(job, exit, &err) < 0) {
        enum run_status reason =
            pump->stopped_as != RUN_RUNNING ? pump->stopped_as : asked_to_stop(job->run);

        if (reason == RUN_RUNNING)
            run_notice(job->run, "run_interrupted", "The run was cut short: %s", err.detail);
        return reason == RUN_RUNNING ? RUN_INTERRUPTED : reason;
    }
    tell_of_drops(job, exit);
    if (!exit->killed)
        return RUN_RUNNING;
    return pump->stopped_as == RUN_RUNNING ? RUN_CANCELLED : pump->stopped_as;
}
