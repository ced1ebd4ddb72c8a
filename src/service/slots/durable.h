/*
 * What a power cut leaves of a live sandbox. Its disk keeps whatever was synced, but that is of use
 * only once the row that names the disk is durable, and the attachments that the row says it has.
 * No start waits for that. It follows in the background, and a reply waits for it only if something
 * may have been synced.
 */
#pragma once

#include "alcove/service/slots/slot.h"

/* With the slot's lock held, after its sandbox was started, resumed or given attachments. */
void durable_note_change(struct sandbox_slot *slot);
/* For the monitor: begins to make those changes durable. */
void durable_flush_later(struct sandbox_slot *slot);

/* These need no lock. Before a change of files is acknowledged: makes all of them durable. */
int durable_sync(struct sandbox_slot *slot, struct sandbox *sandbox, struct error *err);
/* Taken before a run, for the following. */
int64_t durable_stamp(struct sandbox *sandbox);
/* Before a run's end is reported: keeps what it synced, and learns if its files found no space. */
int durable_after_run(struct sandbox_slot *slot, struct sandbox *sandbox, int64_t stamp_before,
                      struct error *err);
