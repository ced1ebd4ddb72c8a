/* The process behind a context, as its thread drives it. kernel_protocol.h has the protocol. */
#pragma once

#include "alcove/sandbox/driver.h"
#include "alcove/sandbox/kernel_protocol.h"

#define KERNEL_REPORT_MAX (16U << 20)

struct kernel {
    struct sandbox *sandbox; /* not held */
    enum sandbox_language language;
    int alarm; /* an eventfd: a cell has come, or is asked to stop */
    bool live;
    bool dropped_output; /* since the last cell's end */
    uint64_t tag;
    struct sandbox_process process;
};

enum kernel_wish {
    KERNEL_GO_ON,
    KERNEL_INTERRUPT,
    KERNEL_END
};

struct kernel_outcome {
    bool fresh; /* the kernel was started for this cell */
    bool lost;  /* it ended during the cell, and `exit` is its own */
    bool follows_dropped_output;
    struct sandbox_exit exit;
    bool failed; /* with `error`: it could not be started, or its sandbox has gone */
    struct error error;
    struct buf report; /* hostile */
};

struct kernel_cell {
    char marker[FRAMES_MARKER_LENGTH + 1];
    struct buf request;
    json_t *environment;
    uint64_t tag;
    bool needs_own_tag;
    int output[2];
    _Atomic enum kernel_wish wish;
    struct kernel_outcome outcome;
};

/* Whether it is live, and may run the cell. */
bool kernel_suits(const struct kernel *kernel, const struct kernel_cell *cell);
/* Returns when the cell has ended, in bounded time once that is wished. */
void kernel_run(struct kernel *kernel, struct kernel_cell *cell);
/* Waits for the alarm, and drops what is printed meanwhile. */
void kernel_idle(struct kernel *kernel);
void kernel_stop(struct kernel *kernel);
