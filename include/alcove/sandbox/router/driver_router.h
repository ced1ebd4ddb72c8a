/*
 * The driver that the service has. It passes each call to the local or the remote one, by the
 * configuration's type or by whose the disk is. It fills only the operations that take a driver,
 * the optional ones too. A disk that no longer suits its configuration is replaced by one that
 * does, with the same /workspace.
 */
#pragma once

#include "alcove/sandbox/driver.h"

/* Takes over both drivers. `types`, a list of those that are offered, must outlive it. */
struct driver *driver_router_start(struct driver *local, struct driver *remote,
                                   const json_t *types);
