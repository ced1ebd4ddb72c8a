/*
 * A child that does what root should not: reading the database, or speaking to the network. It is
 * the serving user (or the caller, if that is not root), is under the server's filter, and dies
 * with its parent. It has only the descriptors that it is given. Even its standard ones are new: no
 * input, and two files in memory.
 */
#pragma once

#include <sys/types.h>

#include "alcove/base/buf.h"
#include "alcove/base/msg.h"

struct confined_child_params {
    /* Its result is what it prints. */
    int (*work)(const void *context, struct error *err);
    const void *context;
    int dir; /* as for privdrop_enter() */
    struct msg_fds kept;
    bool has_network;
};

struct confined_child {
    pid_t pid; /* 0 if there is none */
    int output, log;
};

/* The caller has one thread. */
int confined_child_start(struct confined_child *child, const struct confined_child_params *params,
                         struct error *err);
/* Fills the empty `output` with what it printed, and passes its log on. Fails if it failed. */
int confined_child_wait(struct confined_child *child, struct buf *output, struct error *err);
/* Both of those. */
int confined_child_run(const struct confined_child_params *params, struct buf *output,
                       struct error *err);
