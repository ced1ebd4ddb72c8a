/* The process behind a context, as its thread drives it. kernel_protocol.h has the protocol. */
#pragma once

#include "alcove/sandbox/driver.h"
#include "alcove/sandbox/kernel_protocol.h"

#define KERNEL_PROCESS_REPORT_MAX (16U << 20)

struct kernel_process {
    struct sandbox *sandbox; /* not referenced */
    const struct language *language;
    int wake_fd; /* an eventfd: a cell has come, or is asked to stop */
    bool live;
    bool dropped_output; /* since the last cell's end */
    uint64_t tag;
    struct sandbox_process process;
};

enum kernel_process_action {
    KERNEL_PROCESS_GO_ON,
    KERNEL_PROCESS_INTERRUPT,
    KERNEL_PROCESS_END
};

struct kernel_process_outcome {
    bool fresh; /* the kernel was started for this cell */
    bool lost;  /* it ended during the cell, and `exit` is its own */
    bool follows_dropped_output;
    struct sandbox_exit exit;
    bool failed; /* with `error`: it could not be started, or its sandbox has gone */
    struct error error;
    struct buf report; /* hostile */
};

struct kernel_process_cell {
    char marker[KERNEL_PROTOCOL_MARKER_LENGTH + 1];
    struct buf request;
    json_t *environment;
    uint64_t tag;
    bool needs_own_tag;
    int output[2];
    _Atomic enum kernel_process_action action;
    struct kernel_process_outcome outcome;
};

/* Whether it is live, and may run the cell. */
bool kernel_process_suits(const struct kernel_process *kernel,
                          const struct kernel_process_cell *cell);
/* Returns when the cell has ended, in bounded time once that is asked for. */
void kernel_process_run(struct kernel_process *kernel, struct kernel_process_cell *cell);
/* Waits for `wake_fd`, and drops what is printed meanwhile. */
void kernel_process_idle(struct kernel_process *kernel);
void kernel_process_stop(struct kernel_process *kernel);
