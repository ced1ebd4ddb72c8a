/* The sandbox's `contexts_lock` guards its list, and each context's queue. */
#include "alcove/sandbox/context.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>

#include "alcove/base/clock.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"

#define REQUEST_MAX (128U << 20)
#define STACK_BYTES (512U << 10)

struct context {
    struct context *next;
    char *name;
    int64_t created_at;
    int64_t cells;
    bool ending;
    struct context_cell *current, *waiting;
    pthread_t thread;
    struct kernel_process kernel; /* the thread's own, but for its `wake_fd` and its language */
};

struct context_cell {
    struct context_cell *next;
    struct sandbox *sandbox;
    struct context *context; /* NULL once it has ended */
    int ended;
    struct kernel_process_cell work;
};

/* With the lock held. */
static void finish(struct context_cell *cell)
{
    cell->context = NULL;
    eventfd_write(cell->ended, 1);
}

/* With the lock held. */
static void request_action(struct context *context, struct context_cell *cell,
                           enum kernel_process_action wanted)
{
    struct context_cell **link = &context->waiting;

    if (cell == context->current) {
        cell->work.action = wanted > cell->work.action ? wanted : cell->work.action;
        eventfd_write(context->kernel.wake_fd, 1);
        return;
    }
    while (*link != cell)
        link = &(*link)->next;
    *link = cell->next;
    cell->work.outcome.exit.killed = true;
    finish(cell);
}

/* Ends the last cell and takes the next, if any. False when the context is to end. */
static bool advance(struct context *context, struct context_cell **cell)
{
    LOCK(&context->kernel.sandbox->contexts_lock);

    if (context->current)
        finish(context->current);
    *cell = context->current = context->waiting;
    if (*cell) {
        context->waiting = (*cell)->next;
        context->cells =
            kernel_process_suits(&context->kernel, &(*cell)->work) ? context->cells + 1 : 1;
    }
    return !context->ending;
}

static void *serve(void *argument)
{
    struct context *context = argument;

    for (struct context_cell *cell; advance(context, &cell);)
        if (cell)
            kernel_process_run(&context->kernel, &cell->work);
        else
            kernel_process_idle(&context->kernel);
    kernel_process_stop(&context->kernel);
    return NULL;
}

static struct context *create(struct sandbox *sandbox, const char *name,
                              const struct language *language, struct error *err)
{
    AUTO_FREE struct context *context = NEW(struct context);
    AUTO_FD int wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    pthread_attr_t attributes;
    int failed;

    *context =
        (struct context){.created_at = clock_wall_ms(), .kernel = {sandbox, language, wake_fd}};
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    failed = wake_fd < 0 || pthread_create(&context->thread, &attributes, serve, context);
    pthread_attr_destroy(&attributes);
    if (failed)
        return error_null(
            error_set(err, ERROR_UNAVAILABLE, "no_capacity", "the daemon can start no thread"));
    context->name = mem_strdup(name);
    context->kernel.wake_fd = TAKE_FD(wake_fd);
    return TAKE(context);
}

/* With the lock held: the link that holds it, or else the list's end. */
static struct context **find(struct sandbox *sandbox, const char *name, size_t *passed)
{
    struct context **link = &sandbox->contexts;

    for (*passed = 0; *link && name && !text_equal((*link)->name, name); ++*passed)
        link = &(*link)->next;
    return link;
}

static int enqueue(struct context_cell *cell, const struct context_params *params,
                   struct error *err)
{
    const struct language *language = params->program->language;
    LOCK(&cell->sandbox->contexts_lock);
    size_t count;
    struct context **link = find(cell->sandbox, params->name, &count);
    struct context_cell **last;

    if (count == CONTEXT_MAX_PER_SANDBOX)
        return error_set(err, ERROR_CONFLICT, "too_many_contexts",
                         "a conversation may have %d contexts; delete one",
                         CONTEXT_MAX_PER_SANDBOX);
    if (!*link && !(*link = create(cell->sandbox, params->name, language, err)))
        return -1;
    if ((*link)->kernel.language != language)
        return error_field(err, "language", "the context \"%s\" runs %s; name another for %s",
                           params->name, (*link)->kernel.language->name, language->name);
    cell->context = *link;
    for (last = &cell->context->waiting; *last;)
        last = &(*last)->next;
    *last = cell;
    eventfd_write(cell->context->kernel.wake_fd, 1);
    return 0;
}

static int append_json(const char *bytes, size_t length, void *buf)
{
    return buf_append(buf, bytes, length);
}

static int write_request(struct kernel_process_cell *work, const struct context_params *params,
                         struct error *err)
{
    const struct sandbox_program *program = params->program;
    AUTO_JSON json_t *request =
        json_pack("{s:s, s:s, s:O, s:O, s:s, s:s%, s:I, s:b}", "marker", work->marker, "code",
                  program->code, "args", program->arguments, "env", program->environment, "cwd",
                  program->cwd, "input", params->input ? params->input : "", params->input_length,
                  "most_chars", params->most_chars, "notebook", params->notebook);

    if (json_dump_callback(request, append_json, &work->request, JSON_COMPACT | JSON_ENSURE_ASCII) <
            0 ||
        buf_puts(&work->request, "\n") < 0)
        return error_set(err, ERROR_TOO_LARGE, "too_large", "the cell's input is too large");
    return 0;
}

static int open_descriptors(struct context_cell *cell, struct sandbox_process *process,
                            struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(process->output); i++) {
        int ends[2];

        if (pipe2(ends, O_CLOEXEC) < 0)
            return error_errno(err, "make a pipe");
        process->output[i] = ends[0];
        cell->work.output[i] = ends[1];
        if (fcntl(ends[0], F_SETFL, O_NONBLOCK) < 0)
            return error_errno(err, "set a pipe up");
    }
    process->ended = cell->ended = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    return cell->ended < 0 ? error_errno(err, "make an event descriptor") : 0;
}

struct context_cell *context_submit(struct sandbox *sandbox, const struct context_params *params,
                                    struct sandbox_process *process, struct error *err)
{
    struct context_cell *cell = NEW(struct context_cell);

    *process = SANDBOX_PROCESS_INIT;
    *cell = (struct context_cell){
        .sandbox = sandbox,
        .ended = -1,
        .work = {.request = {.limit = REQUEST_MAX, .secret = true},
                 .environment = json_incref((json_t *)params->environment),
                 .tag = params->program->tag,
                 .needs_own_tag = params->needs_own_tag,
                 .output = {-1, -1},
                 .outcome = {.exit.code = -1, .report = BUF_INIT(KERNEL_PROCESS_REPORT_MAX)}}};
    kernel_protocol_new_marker(cell->work.marker);
    if (write_request(&cell->work, params, err) == 0 && open_descriptors(cell, process, err) == 0 &&
        enqueue(cell, params, err) == 0)
        return cell;
    context_forget(cell, process);
    return NULL;
}

/* Gives whether it has yet to end. */
static bool ask(struct context_cell *cell, enum kernel_process_action wanted)
{
    LOCK(&cell->sandbox->contexts_lock);

    if (cell->context && wanted != KERNEL_PROCESS_GO_ON)
        request_action(cell->context, cell, wanted);
    return cell->context != NULL;
}

void context_interrupt(struct context_cell *cell)
{
    ask(cell, KERNEL_PROCESS_INTERRUPT);
}

bool context_is_ending(struct context_cell *cell)
{
    LOCK(&cell->sandbox->contexts_lock);

    return cell->work.action != KERNEL_PROCESS_GO_ON;
}

const struct kernel_process_outcome *context_await(struct context_cell *cell)
{
    while (ask(cell, KERNEL_PROCESS_GO_ON))
        poll(&(struct pollfd){cell->ended, POLLIN, 0}, 1, -1);
    return &cell->work.outcome;
}

void context_forget(struct context_cell *cell, struct sandbox_process *process)
{
    /* First, so that the context's thread does not wait for room in them. */
    scope_close(&process->output[0]);
    scope_close(&process->output[1]);
    context_interrupt(cell);
    context_await(cell);
    scope_close(&process->ended);
    scope_close(&cell->work.output[0]);
    scope_close(&cell->work.output[1]);
    buf_release(&cell->work.request);
    buf_release(&cell->work.outcome.report);
    json_decref(cell->work.environment);
    free(cell);
}

json_t *context_list(struct sandbox *sandbox)
{
    json_t *list = json_array();
    LOCK(&sandbox->contexts_lock);

    for (const struct context *at = sandbox->contexts; at; at = at->next)
        json_array_append_new(list, json_pack("{s:s, s:s, s:b, s:I, s:o}", "name", at->name,
                                              "language", at->kernel.language->name, "busy",
                                              at->current || at->waiting, "cells", at->cells,
                                              "created_at", doc_time(at->created_at)));
    return list;
}

/* With no name, the first. Where no new one can be made now, the next cell makes it. */
static struct context *take_out(struct sandbox *sandbox, const char *name, bool restart)
{
    LOCK(&sandbox->contexts_lock);
    size_t passed;
    struct context **link = find(sandbox, name, &passed), *context = *link, *fresh;
    struct error later;

    if (!context)
        return NULL;
    fresh = restart ? create(sandbox, name, context->kernel.language, &later) : NULL;
    if (fresh)
        fresh->next = context->next;
    *link = fresh ? fresh : context->next;
    context->ending = true;
    while (context->waiting)
        request_action(context, context->waiting, KERNEL_PROCESS_END);
    if (context->current)
        request_action(context, context->current, KERNEL_PROCESS_END);
    eventfd_write(context->kernel.wake_fd, 1);
    return context;
}

bool context_end(struct sandbox *sandbox, const char *name, bool restart)
{
    struct context *context = take_out(sandbox, name, restart);

    if (!context)
        return false;
    pthread_join(context->thread, NULL);
    close(context->kernel.wake_fd);
    free(context->name);
    free(context);
    return true;
}

void context_end_tagged_cells(struct sandbox *sandbox, uint64_t tag)
{
    LOCK(&sandbox->contexts_lock);

    for (struct context *context = sandbox->contexts; context; context = context->next) {
        for (struct context_cell *cell = context->waiting, *next; cell; cell = next) {
            next = cell->next;
            if (cell->work.tag == tag)
                request_action(context, cell, KERNEL_PROCESS_END);
        }
        if (context->current && context->current->work.tag == tag)
            request_action(context, context->current, KERNEL_PROCESS_END);
    }
}

void context_end_all(struct sandbox *sandbox)
{
    while (context_end(sandbox, NULL, false))
        continue;
}
