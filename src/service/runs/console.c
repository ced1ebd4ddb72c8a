#include "alcove/service/runs/console.h"

#include <string.h>
#include <sys/eventfd.h>
#include <sys/param.h>

#include "alcove/base/clock.h"
#include "alcove/base/mem.h"

#define STREAMS 2
#define MAX_SIGNAL 64
/* For a reader who is waited for: more than can be on its way when a program ends. */
#define MAX_KEPT_BYTES (4U << 20)
#define GAP_LINE "[... output left out ...]"

struct console_reader {
    struct console_reader *next;
    struct console *console;
    uint64_t positions[STREAMS];
    size_t turn;           /* the stream to look at first, so that neither starves the other */
    int64_t awaited_at;    /* since when output has waited for it, or 0; monotonic */
    bool has_gap[STREAMS]; /* of which it has not been told yet */
    uint64_t missed;
    int ready;
};

struct console {
    atomic_uint refs;
    struct lock lock;
    pthread_cond_t changed;
    struct console_shape shape;
    pid_t pid;
    int wake_fd;
    bool ended;

    struct buf input;
    size_t fed; /* the first of those bytes, which the process has */
    bool input_closed, resized, has_changes;
    uint64_t signals;

    struct buf recent[STREAMS];
    uint64_t totals[STREAMS];
    struct console_reader *readers; /* newest first */
    bool awaits_readers;
};

struct console *console_new(struct console_shape shape)
{
    struct console *console = NEW(struct console);

    shape.open_input |= shape.terminal.columns > 0;
    *console = (struct console){.refs = 1,
                                .lock = LOCK_INIT(LOCK_CONSOLE),
                                .changed = PTHREAD_COND_INITIALIZER,
                                .shape = shape,
                                .wake_fd = -1,
                                .input = {.limit = CONSOLE_MAX_INPUT, .secret = true},
                                .input_closed = !shape.open_input,
                                .recent = {BUF_INIT(SIZE_MAX / 4), BUF_INIT(SIZE_MAX / 4)}};
    return console;
}

struct console *console_ref(struct console *console)
{
    if (console)
        atomic_fetch_add(&console->refs, 1);
    return console;
}

void console_unref(struct console *console)
{
    if (!console || atomic_fetch_sub(&console->refs, 1) > 1)
        return;
    buf_release(&console->input);
    for (size_t i = 0; i < STREAMS; i++)
        buf_release(&console->recent[i]);
    free(console);
}

pid_t console_await_start(struct console *console, int64_t deadline_ms)
{
    LOCK(&console->lock);

    while (!console->pid && !console->ended &&
           lock_wait(&console->changed, &console->lock, deadline_ms))
        continue;
    return !console->pid && console->ended ? -1 : console->pid;
}

/* Those with no lock of their own are called with it held. */

static void wake_supervisor(const struct console *console)
{
    if (console->wake_fd >= 0)
        eventfd_write(console->wake_fd, 1);
}

static void tell_supervisor(struct console *console)
{
    console->has_changes = true;
    wake_supervisor(console);
}

static void tell_of_room(struct console *console)
{
    if (console->awaits_readers)
        wake_supervisor(console);
    console->awaits_readers = false;
}

static void tell_readers(struct console *console)
{
    for (const struct console_reader *reader = console->readers; reader; reader = reader->next)
        eventfd_write(reader->ready, 1);
    pthread_cond_broadcast(&console->changed);
}

int console_write(struct console *console, const void *bytes, size_t length, int64_t deadline_ms,
                  struct error *err)
{
    LOCK(&console->lock);

    while (!console->ended && !console->input_closed && length <= CONSOLE_MAX_INPUT &&
           console->input.length - console->fed + length > CONSOLE_MAX_INPUT &&
           lock_wait(&console->changed, &console->lock, deadline_ms))
        continue;
    if (console->ended || console->input_closed)
        return error_set(err, ERROR_CONFLICT, "input_closed", "the process takes no more input");
    if (console->input.length + length > CONSOLE_MAX_INPUT) {
        buf_consume(&console->input, console->fed);
        console->fed = 0;
    }
    if (buf_append(&console->input, bytes, length) < 0)
        return error_set(err, ERROR_BUSY, "input_full",
                         "at most %u bytes of input can wait for the process to read them",
                         CONSOLE_MAX_INPUT);
    tell_supervisor(console);
    return 0;
}

void console_close_input(struct console *console)
{
    LOCK(&console->lock);

    console->input_closed |= console->shape.terminal.columns == 0;
    tell_supervisor(console);
}

void console_resize(struct console *console, struct sandbox_window window)
{
    LOCK(&console->lock);

    if (!console->shape.terminal.columns || !window.columns)
        return;
    console->shape.terminal = window;
    console->resized = true;
    tell_supervisor(console);
}

void console_signal(struct console *console, int number)
{
    LOCK(&console->lock);

    if (number >= 1 && number <= MAX_SIGNAL)
        console->signals |= UINT64_C(1) << (number - 1);
    tell_supervisor(console);
}

static uint64_t behind(const struct console *console, const struct console_reader *reader,
                       size_t stream)
{
    return console->totals[stream] - reader->positions[stream];
}

/* Moves it on, until it has at most `left` bytes to read. Gives whether it has missed any. */
static bool skip(struct console_reader *reader, size_t stream, uint64_t left)
{
    uint64_t unread = behind(reader->console, reader, stream);

    if (unread <= left)
        return false;
    reader->positions[stream] += unread - left;
    reader->missed += unread - left;
    return true;
}

struct console_reader *console_open_reader(struct console *console, bool with_recent)
{
    struct console_reader *reader = NEW(struct console_reader);
    LOCK(&console->lock);

    /* Without a descriptor, whoever polls finds the output only at their next deadline. */
    *reader = (struct console_reader){.next = console->readers,
                                      .console = console_ref(console),
                                      .ready = eventfd(1, EFD_CLOEXEC | EFD_NONBLOCK)};
    for (size_t i = 0; i < STREAMS; i++)
        reader->has_gap[i] = skip(reader, i, with_recent ? CONSOLE_RECENT_BYTES : 0) && with_recent;
    console->readers = reader;
    return reader;
}

void console_close_reader(struct console_reader *reader)
{
    struct console *console = reader->console;
    struct console_reader **link = &console->readers;

    lock_take(&console->lock);
    while (*link != reader)
        link = &(*link)->next;
    *link = reader->next;
    tell_of_room(console);
    lock_release(&console->lock);
    scope_close(&reader->ready);
    free(reader);
    console_unref(console);
}

static size_t take_gap_line(struct console_reader *reader, size_t stream, void *bytes, size_t size)
{
    const char *line =
        reader->console->shape.terminal.columns ? "\r\n" GAP_LINE "\r\n" : "\n" GAP_LINE "\n";
    size_t length = MIN(strlen(line), size);

    reader->has_gap[stream] = false;
    memcpy(bytes, line, length); /* NOLINT(bugprone-not-null-terminated-result): it gives bytes */
    return length;
}

static size_t take_stream(struct console_reader *reader, size_t stream, void *bytes, size_t size)
{
    const struct buf *recent = &reader->console->recent[stream];
    size_t left;

    if (skip(reader, stream, recent->length) || reader->has_gap[stream])
        return take_gap_line(reader, stream, bytes, size);
    left = (size_t)behind(reader->console, reader, stream);
    size = MIN(size, left);
    memcpy(bytes, buf_text(recent) + recent->length - left, size);
    reader->positions[stream] += size;
    return size;
}

static size_t take_output(struct console_reader *reader, size_t *stream, void *bytes, size_t size)
{
    for (size_t tried = 0; tried < STREAMS; tried++) {
        size_t at = reader->turn++ % STREAMS, length = take_stream(reader, at, bytes, size);

        if (length == 0)
            continue;
        reader->awaited_at = 0;
        /* Not for each piece, since the supervisor's time is what paces a flood. */
        if (behind(reader->console, reader, at) <= CONSOLE_RECENT_BYTES / 2)
            tell_of_room(reader->console);
        *stream = at;
        return length;
    }
    return 0;
}

ssize_t console_read(struct console_reader *reader, size_t *stream, void *bytes, size_t size,
                     int64_t deadline_ms)
{
    struct console *console = reader->console;
    LOCK(&console->lock);
    eventfd_t told;

    do {
        size_t length = take_output(reader, stream, bytes, size);

        if (length || console->ended)
            return length ? (ssize_t)length : -1;
        eventfd_read(reader->ready, &told);
    } while (lock_wait(&console->changed, &console->lock, deadline_ms));
    return 0;
}

uint64_t console_missed(struct console_reader *reader)
{
    LOCK(&reader->console->lock);

    return reader->missed;
}

int console_reader_fd(const struct console_reader *reader)
{
    return reader->ready;
}

struct console_shape console_shape(struct console *console)
{
    LOCK(&console->lock);

    return console->shape;
}

bool console_takes_input(struct console *console)
{
    return console && console_shape(console).open_input;
}

void console_attach(struct console *console, pid_t pid, int wake_fd)
{
    LOCK(&console->lock);

    console->pid = pid;
    console->wake_fd = wake_fd;
    pthread_cond_broadcast(&console->changed);
}

void console_detach(struct console *console)
{
    LOCK(&console->lock);

    console->wake_fd = -1;
}

bool console_take_changes(struct console *console)
{
    LOCK(&console->lock);
    bool has_changes = console->has_changes;

    console->has_changes = false;
    return has_changes;
}

static void feed(struct console *console, struct sandbox_process *process)
{
    struct buf *input = &console->input;
    size_t left = input->length - console->fed;
    ssize_t wrote = left ? write(process->input, input->data + console->fed, left) : 0;
    bool refused = wrote < 0 && errno != EAGAIN && errno != EINTR;

    console->fed += wrote > 0 ? (size_t)wrote : 0;
    console->input_closed |= refused;
    if (refused || console->fed == input->length) {
        buf_consume(input, input->length);
        console->fed = 0;
    }
    if (console->input_closed && input->length == 0)
        scope_close(&process->input);
    pthread_cond_broadcast(&console->changed);
}

bool console_deliver(struct console *console, struct sandbox *sandbox,
                     struct sandbox_process *process)
{
    LOCK(&console->lock);

    if (console->resized)
        sandbox->ops->resize(sandbox, process, console->shape.terminal);
    console->resized = false;
    feed(console, process);
    for (; console->signals; console->signals &= console->signals - 1)
        sandbox->ops->signal(sandbox, process, __builtin_ctzll(console->signals) + 1);
    return console->input.length > 0;
}

/* When output stops waiting for a reader who takes nothing. */
static int64_t reader_deadline(const struct console_reader *reader)
{
    return reader->next && reader->awaited_at ? reader->awaited_at + CONSOLE_READER_TIMEOUT_MS
                                              : CLOCK_NEVER;
}

int64_t console_wait_until(struct console *console, size_t stream)
{
    int64_t until = 0;
    LOCK(&console->lock);

    for (struct console_reader *reader = console->readers; reader; reader = reader->next) {
        if (behind(console, reader, stream) <= CONSOLE_RECENT_BYTES)
            continue;
        if (!reader->awaited_at)
            reader->awaited_at = clock_mono_ms();
        until = MAX(until, reader_deadline(reader));
        console->awaits_readers = true;
    }
    return until;
}

static size_t bytes_to_keep(const struct console *console, size_t stream)
{
    uint64_t most = CONSOLE_RECENT_BYTES;

    for (const struct console_reader *reader = console->readers; reader; reader = reader->next)
        if (reader_deadline(reader) > clock_mono_ms())
            most = MAX(most, behind(console, reader, stream));
    return (size_t)MIN(most, MAX_KEPT_BYTES);
}

void console_add_output(struct console *console, size_t stream, const char *bytes, size_t length)
{
    struct buf *recent = &console->recent[stream];
    LOCK(&console->lock);
    size_t kept = bytes_to_keep(console, stream);

    if (recent->length >= kept + CONSOLE_RECENT_BYTES)
        buf_consume(recent, recent->length - kept);
    buf_append(recent, bytes, length);
    console->totals[stream] += length;
    tell_readers(console);
}

void console_end(struct console *console)
{
    LOCK(&console->lock);

    console->ended = true;
    tell_readers(console);
}
