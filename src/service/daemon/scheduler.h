/* The threads that keep deadlines: idle sandboxes, expired disks, idle turns, garbage. */
#pragma once

#include "alcove/service/slots/slot.h"

int scheduler_start(struct service *service, struct error *err);
/* After service_interrupt(): returns when no sandbox is live. */
void scheduler_stop(struct service *service);
