#include "alcove/service/console.h"

#include <string.h>
#include <sys/eventfd.h>

#include "alcove/base/clock.h"
#include "alcove/base/mem.h"

#define STREAMS 2
#define MOST_SIGNAL 64

struct console_reader {
    struct console_reader *next;
    struct console *console;
    uint64_t positions[STREAMS];
    size_t turn;   /* the stream to look at first, so that neither starves the other */
    bool given_up; /* nothing waits for it until it reads again */
    int ready;
};

struct console {
    atomic_uint holders;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct console_shape shape;
    pid_t pid;
    int alarm;
    bool ended;

    struct buf input;
    size_t fed; /* the first of those bytes, which the process has */
    bool input_closed, resized;
    uint64_t signals;

    struct buf recent[STREAMS];
    uint64_t totals[STREAMS];
    struct console_reader *readers;
};

struct console *console_new(struct console_shape shape)
{
    struct console *console = NEW(struct console);

    shape.open_input |= shape.terminal.columns > 0;
    *console = (struct console){.holders = 1,
                                .lock = PTHREAD_MUTEX_INITIALIZER,
                                .changed = PTHREAD_COND_INITIALIZER,
                                .shape = shape,
                                .alarm = -1,
                                .input = {.limit = CONSOLE_MAX_INPUT, .secret = true},
                                .input_closed = !shape.open_input,
                                .recent = {BUF_INIT(SIZE_MAX / 4), BUF_INIT(SIZE_MAX / 4)}};
    return console;
}

struct console *console_hold(struct console *console)
{
    if (console)
        atomic_fetch_add(&console->holders, 1);
    return console;
}

void console_release(struct console *console)
{
    if (!console || atomic_fetch_sub(&console->holders, 1) > 1)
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
           clock_wait(&console->changed, &console->lock, deadline_ms))
        continue;
    return !console->pid && console->ended ? -1 : console->pid;
}

/* These two are called with the lock held. */
static void tell_supervisor(const struct console *console)
{
    if (console->alarm >= 0)
        eventfd_write(console->alarm, 1);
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
           clock_wait(&console->changed, &console->lock, deadline_ms))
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

    if (number >= 1 && number <= MOST_SIGNAL)
        console->signals |= UINT64_C(1) << (number - 1);
    tell_supervisor(console);
}

static uint64_t behind(const struct console *console, const struct console_reader *reader,
                       size_t stream)
{
    return console->totals[stream] - reader->positions[stream];
}

struct console_reader *console_open_reader(struct console *console, bool with_recent)
{
    struct console_reader *reader = NEW(struct console_reader);
    LOCK(&console->lock);

    /* Without a descriptor, whoever polls finds the output only at their next deadline. */
    *reader = (struct console_reader){.next = console->readers,
                                      .console = console_hold(console),
                                      .ready = eventfd(1, EFD_CLOEXEC | EFD_NONBLOCK)};
    for (size_t i = 0; i < STREAMS; i++) {
        uint64_t wanted = with_recent ? CONSOLE_RECENT_BYTES : 0;

        reader->positions[i] = console->totals[i] > wanted ? console->totals[i] - wanted : 0;
    }
    console->readers = reader;
    return reader;
}

void console_close_reader(struct console_reader *reader)
{
    struct console *console = reader->console;
    struct console_reader **link = &console->readers;

    pthread_mutex_lock(&console->lock);
    while (*link != reader)
        link = &(*link)->next;
    *link = reader->next;
    pthread_cond_broadcast(&console->changed);
    pthread_mutex_unlock(&console->lock);
    scope_close(&reader->ready);
    free(reader);
    console_release(console);
}

static size_t take_output(struct console_reader *reader, size_t *stream, void *bytes, size_t size)
{
    struct console *console = reader->console;

    for (size_t tried = 0; tried < STREAMS; tried++) {
        size_t at = reader->turn++ % STREAMS;
        const struct buf *recent = &console->recent[at];
        size_t left = behind(console, reader, at) < recent->length
                          ? (size_t)behind(console, reader, at)
                          : recent->length;
        size_t length = left < size ? left : size;

        if (length == 0)
            continue;
        memcpy(bytes, recent->data + recent->length - left, length);
        reader->positions[at] = console->totals[at] - left + length;
        reader->given_up = false;
        *stream = at;
        pthread_cond_broadcast(&console->changed);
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
    } while (clock_wait(&console->changed, &console->lock, deadline_ms));
    return 0;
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

void console_attach(struct console *console, pid_t pid, int alarm)
{
    LOCK(&console->lock);

    console->pid = pid;
    console->alarm = alarm;
    pthread_cond_broadcast(&console->changed);
}

void console_detach(struct console *console)
{
    LOCK(&console->lock);

    console->alarm = -1;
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

/* Gives a reader who could lose output if more came. */
static struct console_reader *find_laggard(const struct console *console, size_t stream)
{
    struct console_reader *reader = console->readers;

    while (reader && (reader->given_up || behind(console, reader, stream) <= CONSOLE_RECENT_BYTES))
        reader = reader->next;
    return reader;
}

void console_add_output(struct console *console, size_t stream, const char *bytes, size_t length)
{
    int64_t patience = clock_mono_ms() + CONSOLE_PATIENCE_MS;
    struct buf *recent = &console->recent[stream];
    LOCK(&console->lock);

    while (find_laggard(console, stream) && clock_wait(&console->changed, &console->lock, patience))
        continue;
    for (struct console_reader *reader; (reader = find_laggard(console, stream));)
        reader->given_up = true;
    if (recent->length >= 2 * (size_t)CONSOLE_RECENT_BYTES)
        buf_consume(recent, recent->length - CONSOLE_RECENT_BYTES);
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
