/*
 * The thread that measures the sandboxes which have processes, and acts where they take more than
 * the capacity. It sleeps while none has.
 */
#pragma once

#include "alcove/service/slots/slot.h"

/* Free space in a disk that is worth giving back to the host at once. */
#define MONITOR_NOTABLE_SLACK (4U << 20)

int monitor_start(struct service *service, struct error *err);
void monitor_stop(struct service *service);
/* With the registry's lock held: the slot is in use, so it may be growing. */
void monitor_watch(struct sandbox_slot *slot);
/* The same without that lock, and within moments. */
void monitor_check_soon(struct sandbox_slot *slot);

/* Measures a live sandbox now, unless it is changing its state. */
void monitor_measure(struct sandbox_slot *slot);

/* These need the slot's lock held, and leave alone a sandbox that is not live. */

/* Measures it, after giving back the space of deleted files if that is much. */
void monitor_trim(struct sandbox_slot *slot);
/* Measures it, and does not take what it has now for something that it wrote. */
void monitor_accept(struct sandbox_slot *slot);
