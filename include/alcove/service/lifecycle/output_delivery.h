/*
 * When the files in /workspace/outputs and /mnt/data become artifacts: around each run, when a tool
 * writes one, when a client lists them, at a turn's end, when the sandbox comes to rest, and before
 * a disk goes.
 */
#pragma once

#include "alcove/service/lifecycle/lease.h"
#include "alcove/service/outputs/output_writer.h"

/*
 * Delivers what was written since the last call, and notes what the run starts with. Whatever the
 * outcome, output_delivery_after_run() or output_delivery_cancel_run() follows while the lease is
 * held.
 */
int output_delivery_before_run(const struct lease *lease, struct run *run,
                               struct output_writer *writer, struct error *err);
/* Gives its artifacts, and gives the run a notice of each file that is none. */
json_t *output_delivery_after_run(const struct lease *lease, struct output_writer *writer);
void output_delivery_cancel_run(const struct lease *lease, struct output_writer *writer);

/* For a path under /workspace that a tool wrote. Gives a list: empty unless it is a new output. */
json_t *output_delivery_of_file(const struct lease *lease, const struct caller *caller,
                                const char *path, struct error *err);
/* Scans a sandbox that is running, wakes none, and waits only some seconds. */
void output_delivery_before_listing(struct service *service, int64_t conversation);
/* Gives the artifacts that no reply has had yet. */
json_t *output_delivery_at_turn_end(struct service *service,
                                    const struct conversation *conversation, const char *turn,
                                    struct error *err);

/* The rest need the slot's lock held. */

/*
 * Just before a live sandbox is paused or stopped; it may be frozen afterwards. Usually that leaves
 * the disk known to have nothing undelivered.
 */
void output_delivery_before_pause(struct sandbox_slot *slot);
void output_delivery_before_stop(struct sandbox_slot *slot);
/*
 * Before the conversation's disk is deleted or replaced, which must not happen if this fails.
 * Unless the disk is known to have nothing undelivered, this may stop its sandbox and start one
 * aside.
 */
int output_delivery_before_loss(struct sandbox_slot *slot, struct error *err);
