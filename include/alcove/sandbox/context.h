/*
 * Contexts: interpreters that keep their variables from one cell to the next, for as long as their
 * sandbox lives. Each has a thread, which runs its cells in the order that they came.
 */
#pragma once

#include "alcove/sandbox/kernel_process.h"

#define CONTEXT_MAX_PER_SANDBOX 16

struct context_params {
    const char *name;
    const json_t *environment;             /* for a kernel that has to be started */
    const struct sandbox_program *program; /* its variables are for this cell alone */
    const char *input;
    size_t input_length;
    int64_t most_chars; /* of each text in the report */
    bool notebook; /* a traceback is not printed too, and lists, dicts and tables come as JSON */
    bool needs_own_tag; /* a kernel that was started under another tag is replaced */
};

struct context_cell;

/* Queues a cell, whose language has a kernel. `process` stands for it as for a spawned one, but has
 * no input. */
struct context_cell *context_submit(struct sandbox *sandbox, const struct context_params *params,
                                    struct sandbox_process *process, struct error *err);
/* Asks for the cell's end; `ended` tells when that is done. */
void context_interrupt(struct context_cell *cell);
/* Whether its end has been asked for, by anybody. It can't end while its output is left unread. */
bool context_is_ending(struct context_cell *cell);
/* Waits for its end. The outcome is the cell's. */
const struct kernel_process_outcome *context_await(struct context_cell *cell);
/* Interrupts a cell that has not ended, and closes the process's descriptors. */
void context_forget(struct context_cell *cell, struct sandbox_process *process);

/* Oldest first: `name`, `language`, `busy`, `cells`, `created_at`. */
json_t *context_list(struct sandbox *sandbox);
/* Ends its kernel and its cells, and with `restart` leaves an empty one. False if there is none. */
bool context_end(struct sandbox *sandbox, const char *name, bool restart);
/* Once this returns, no code of these cells can begin but in a process that has the tag already. */
void context_end_tagged_cells(struct sandbox *sandbox, uint64_t tag);
/* For sandbox_unref(). */
void context_end_all(struct sandbox *sandbox);
