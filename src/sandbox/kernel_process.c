#include "alcove/sandbox/kernel_process.h"

#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>

#include "alcove/base/clock.h"
#include "alcove/base/fs.h"

#define CHUNK (32U << 10)
#define INTERRUPT_EVERY_MS 500
#define INTERRUPT_TRIES 10
/* What a run's reader never sees is paced here, or a flood of it would take a core. */
#define IDLE_SLEEP_MS 5
#define BUSY_SLEEP_MS 1
#define FREE_UNSEEN_READS 1024

enum {
    OUTPUT,
    ENDED = 2,
    INPUT,
    WAKE,
    WATCHED
};

struct exchange {
    struct kernel_process *kernel;
    struct kernel_process_cell *cell;
    struct kernel_protocol frames[2];
    bool closed[2];
    size_t sent, unseen_reads;
    unsigned tries;
    int64_t next_try;
    bool killed;
};

static int start(struct kernel_process *kernel, const struct kernel_process_cell *cell,
                 struct error *err)
{
    const struct language *language = kernel->language;
    AUTO_JSON json_t *command = json_pack("[s]", language->interpreter);
    struct sandbox_program program = {
        .environment = cell->environment, .cwd = "/workspace", .tag = cell->tag};

    for (const char *const *option = language->kernel_options; *option; option++)
        json_array_append_new(command, json_string(*option));
    if (*language->kernel_options) {
        json_array_append_new(command, json_string(language->kernel));
        program.arguments = command;
    } else {
        program.language = language;
        program.code = language->kernel;
        program.code_length = strlen(language->kernel);
    }
    if (kernel->sandbox->ops->spawn(kernel->sandbox, &program, &kernel->process, err) < 0)
        return -1;
    kernel->live = true;
    kernel->tag = cell->tag;
    return 0;
}

void kernel_process_stop(struct kernel_process *kernel)
{
    if (!kernel->live)
        return;
    kernel->sandbox->ops->kill(kernel->sandbox, &kernel->process);
    kernel->sandbox->ops->forget(kernel->sandbox, &kernel->process);
    kernel->live = false;
}

static void watch(const struct kernel_process *kernel, const bool closed[2], struct pollfd *watched)
{
    for (size_t i = 0; i < 2; i++)
        watched[OUTPUT + i] =
            (struct pollfd){kernel->live && !closed[i] ? kernel->process.output[i] : -1, POLLIN, 0};
    watched[ENDED] = (struct pollfd){kernel->live ? kernel->process.ended : -1, POLLIN, 0};
    watched[INPUT] = (struct pollfd){-1, POLLOUT, 0};
    watched[WAKE] = (struct pollfd){kernel->wake_fd, POLLIN, 0};
}

static size_t read_some(int fd, char *chunk, bool *closed)
{
    ssize_t got = read(fd, chunk, CHUNK);

    *closed = got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR);
    return got > 0 ? (size_t)got : 0;
}

void kernel_process_idle(struct kernel_process *kernel)
{
    bool closed[2] = {false, false};
    struct pollfd watched[WATCHED];
    char chunk[CHUNK];
    eventfd_t wakeups;

    do {
        watch(kernel, closed, watched);
        poll(watched, WATCHED, -1); /* a failure shows as nothing to do */
        for (size_t i = 0; i < 2; i++)
            if (watched[OUTPUT + i].revents)
                kernel->dropped_output |= read_some(watched[OUTPUT + i].fd, chunk, &closed[i]) > 0;
        if (watched[ENDED].revents)
            kernel_process_stop(kernel);
        else
            poll(&watched[WAKE], 1, IDLE_SLEEP_MS);
    } while (eventfd_read(kernel->wake_fd, &wakeups) < 0);
}

/* Gives whether there was anything. */
static bool pass_output(struct exchange *exchange, size_t stream)
{
    AUTO_BUF struct buf output = BUF_INIT(CHUNK + KERNEL_PROTOCOL_HEAD_LENGTH);
    struct kernel_process_cell *cell = exchange->cell;
    char chunk[CHUNK];
    size_t got =
        read_some(exchange->kernel->process.output[stream], chunk, &exchange->closed[stream]);
    struct error reader_gone;

    exchange->kernel->dropped_output |= kernel_protocol_split(&exchange->frames[stream], chunk, got,
                                                              &output, &cell->outcome.report);
    fs_write_all(cell->output[stream], output.data, output.length, &reader_gone);
    if (got && !output.length && ++exchange->unseen_reads > FREE_UNSEEN_READS)
        clock_sleep_ms(BUSY_SLEEP_MS);
    return got > 0;
}

static void send_request(struct exchange *exchange)
{
    const struct buf *request = &exchange->cell->request;
    ssize_t wrote = write(exchange->kernel->process.input, request->data + exchange->sent,
                          request->length - exchange->sent);

    if (wrote > 0)
        exchange->sent += (size_t)wrote;
    else if (errno != EAGAIN && errno != EINTR)
        exchange->sent = request->length;
}

/* Again and again, since code may catch an interruption. At last it costs the variables. */
static void apply_action(struct exchange *exchange)
{
    struct kernel_process *kernel = exchange->kernel;
    enum kernel_process_action action = exchange->cell->action;
    bool sent = exchange->sent == exchange->cell->request.length;

    if (action == KERNEL_PROCESS_GO_ON || exchange->killed ||
        (action == KERNEL_PROCESS_INTERRUPT && exchange->tries &&
         clock_mono_ms() < exchange->next_try))
        return;
    exchange->next_try = clock_mono_ms() + INTERRUPT_EVERY_MS;
    if (action == KERNEL_PROCESS_END || exchange->tries++ == INTERRUPT_TRIES ||
        (sent && write(kernel->process.input, "\n", 1) < 0)) {
        kernel->sandbox->ops->kill(kernel->sandbox, &kernel->process);
        exchange->killed = true;
        exchange->next_try = CLOCK_NEVER;
    }
}

static void collect_exit(struct exchange *exchange)
{
    struct kernel_process *kernel = exchange->kernel;
    struct kernel_process_outcome *outcome = &exchange->cell->outcome;

    /* No more than a pipe holds: a child that lives on could write for ever. */
    for (size_t stream = 0; stream < 2; stream++)
        for (int reads = 0; reads < 2 && pass_output(exchange, stream); reads++)
            continue;
    outcome->lost = true;
    outcome->failed = kernel->sandbox->ops->wait(kernel->sandbox, &kernel->process, &outcome->exit,
                                                 &outcome->error) < 0;
    kernel_process_stop(kernel);
}

static void step(struct exchange *exchange)
{
    struct pollfd watched[WATCHED];
    eventfd_t wakeups;

    apply_action(exchange);
    watch(exchange->kernel, exchange->closed, watched);
    if (!exchange->killed && exchange->sent < exchange->cell->request.length)
        watched[INPUT].fd = exchange->kernel->process.input;
    poll(watched, WATCHED, clock_timeout(exchange->next_try));
    if (watched[WAKE].revents)
        eventfd_read(exchange->kernel->wake_fd, &wakeups);
    if (watched[INPUT].revents)
        send_request(exchange);
    for (size_t stream = 0; stream < 2; stream++)
        if (watched[OUTPUT + stream].revents)
            pass_output(exchange, stream);
    if (watched[ENDED].revents)
        collect_exit(exchange);
}

bool kernel_process_suits(const struct kernel_process *kernel,
                          const struct kernel_process_cell *cell)
{
    return kernel->live && (!cell->needs_own_tag || kernel->tag == cell->tag);
}

void kernel_process_run(struct kernel_process *kernel, struct kernel_process_cell *cell)
{
    struct exchange exchange = {.kernel = kernel,
                                .cell = cell,
                                .frames = {{.marker = cell->marker}, {.marker = cell->marker}},
                                .next_try = CLOCK_NEVER};
    struct pollfd ended = {kernel->process.ended, POLLIN, 0};

    if (!kernel_process_suits(kernel, cell) || poll(&ended, 1, 0) != 0)
        kernel_process_stop(kernel);
    cell->outcome.follows_dropped_output = kernel->dropped_output;
    kernel->dropped_output = false;
    cell->outcome.fresh = !kernel->live;
    cell->outcome.failed = !kernel->live && start(kernel, cell, &cell->outcome.error) < 0;
    while (kernel->live &&
           (exchange.killed || !exchange.frames[0].ended || !exchange.frames[1].ended))
        step(&exchange);
    cell->outcome.exit.killed |= exchange.tries > 0;
}
