/* The service manager, if one started the daemon: the datagrams of sd_notify(3). */
#pragma once

#include <stdint.h>

#include "alcove/base/error.h"

/*
 * As root, since the serving user may not be able to reach its socket. Without a service manager it
 * changes neither output.
 */
int sd_notify_connect(int *notify_socket, int64_t *watchdog_ms, struct error *err);
