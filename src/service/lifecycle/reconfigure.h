/* Keeping running and paused sandboxes to their configuration as it is now. */
#pragma once

#include "alcove/service/slots/slot.h"

/*
 * After a change was committed, with no lock held: brings it to each live sandbox of this
 * workspace and this configuration's id. A NULL workspace stands for all. A sandbox that can't take
 * the change is stopped.
 */
void reconfigure_live(struct service *service, const char *workspace, const char *config);

/*
 * With the slot's lock held: the same for its sandbox, if it has one. This must follow each
 * start before anything runs, since reconfigure_live() passes over a sandbox that is still
 * starting.
 */
int reconfigure_reconcile(struct sandbox_slot *slot, struct error *err);
