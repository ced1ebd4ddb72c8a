/*
 * The live side of an interactive run: its output as bytes, with secrets masked, its open input,
 * its signals and its terminal's size. Make one, open a reader, and give it to run_admit() as the
 * request's `console`; that then returns once the run has started, or waits for approval. Any
 * thread may call these. Input, a signal or a new size wakes a paused sandbox.
 */
#pragma once

#include "alcove/base/buf.h"
#include "alcove/sandbox/driver.h"

#define CONSOLE_RECENT_BYTES (256U << 10) /* of each stream, for a reader who comes later */
#define CONSOLE_MAX_INPUT (4U << 20)      /* that the process has not taken yet */
#define CONSOLE_READER_TIMEOUT_MS 10000   /* with any reader but the oldest, who takes nothing */

struct console_shape {
    struct sandbox_window terminal; /* no columns for pipes */
    bool open_input;                /* a terminal's always is */
};

struct console *console_new(struct console_shape shape);
struct console *console_ref(struct console *console);
void console_unref(struct console *console);
DEFINE_AUTO(struct console *, console_unref);

/* Gives the pid inside the sandbox; 0 at the monotonic deadline; -1 if it ended and never ran. */
pid_t console_await_start(struct console *console, int64_t deadline_ms);

/* Queues all of the bytes or none, and waits for room until the deadline. */
int console_write(struct console *console, const void *bytes, size_t length, int64_t deadline_ms,
                  struct error *err);
/* After what is queued. A terminal's input can't be closed: write its end-of-file character. */
void console_close_input(struct console *console);
void console_resize(struct console *console, struct sandbox_window window);
/* From 1 to 64, to the first process. run_stop() ends all that it started. */
void console_signal(struct console *console, int number);

/*
 * The process is held up while an open reader is far behind: for the oldest, until that is closed.
 * A reader gets a line in place of output that it has missed. Without `with_recent`, it begins with
 * the next output, and gets no line for the earlier.
 */
struct console_reader *console_open_reader(struct console *console, bool with_recent);
void console_close_reader(struct console_reader *reader);
DEFINE_AUTO(struct console_reader *, console_close_reader);
/*
 * Gives a number of bytes, and their stream: 1 is standard error. Gives 0 at the deadline, and -1
 * once all was read and the run has ended, so that run_show() has its result.
 */
ssize_t console_read(struct console_reader *reader, size_t *stream, void *bytes, size_t size,
                     int64_t deadline_ms);
/* The bytes that it has missed so far, those from before its start included. */
uint64_t console_missed(struct console_reader *reader);
/* For poll(): readable when console_read() may have something. */
int console_reader_fd(const struct console_reader *reader);

/* ---- For admission and the run's supervisor. ---- */

struct console_shape console_shape(struct console *console);
/* Whether it can be given input that nobody has seen beforehand. */
bool console_takes_input(struct console *console);
/* `wake_fd` is an eventfd that tells of changes, and of readers that moved, until console_detach().
 */
void console_attach(struct console *console, pid_t pid, int wake_fd);
void console_detach(struct console *console);
/* Whether input, a signal or a size has come since this was last asked. */
bool console_take_changes(struct console *console);
/* Passes on what the process takes without waiting. Gives whether input is left. */
bool console_deliver(struct console *console, struct sandbox *sandbox,
                     struct sandbox_process *process);
/* The monotonic time until which output should wait for readers: 0 for none, or CLOCK_NEVER. */
int64_t console_wait_until(struct console *console, size_t stream);
/* It never waits. */
void console_add_output(struct console *console, size_t stream, const char *bytes, size_t length);
void console_end(struct console *console);
