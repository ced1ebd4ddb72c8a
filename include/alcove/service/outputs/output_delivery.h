/*
 * When the files in /workspace/outputs become artifacts: around each run, when a tool writes one,
 * when a client lists them, at a turn's end, when the sandbox comes to rest, and before a disk
 * goes.
 */
#pragma once

#include "alcove/service/lifecycle/lease.h"
#include "alcove/service/outputs/output_writer.h"

/*
 * Delivers what was written since the last call, and notes what the run starts with. Whatever the
 * outcome, delivery_after_run() or delivery_cancel_run() follows while the lease is held.
 */
int delivery_before_run(const struct lease *lease, struct run *run, struct author *author,
                        struct error *err);
/* Gives its artifacts, and gives the run a notice of each file that is none. */
json_t *delivery_after_run(const struct lease *lease, struct author *author);
void delivery_cancel_run(const struct lease *lease, struct author *author);

/* For a path under /workspace that a tool wrote. Gives a list: empty unless it is a new output. */
json_t *delivery_of_file(const struct lease *lease, const struct caller *caller, const char *path,
                         struct error *err);
/* Looks into a sandbox that is running, wakes none, and waits only some seconds. */
void delivery_before_listing(struct service *service, int64_t conversation);
/* Gives the artifacts that no reply has had yet. */
json_t *delivery_at_turn_end(struct service *service, const json_t *conversation, const char *turn,
                             struct error *err);

/* The rest need the computer's lock held. */

/*
 * Just before a live sandbox is paused or stopped; it may be frozen afterwards. Usually that leaves
 * the disk known to have nothing undelivered.
 */
void delivery_before_pause(struct computer *computer);
void delivery_before_stop(struct computer *computer);
/*
 * Before the conversation's disk is deleted or replaced, which must not happen if this fails.
 * Unless the disk is known to have nothing undelivered, this may stop its sandbox and start one
 * aside.
 */
int delivery_before_loss(struct computer *computer, struct error *err);
