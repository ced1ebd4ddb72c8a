/* The socket in the state directory on which the daemon gives copies of disks that are in use. */
#pragma once

#include "alcove/base/error.h"
#include "alcove/base/id.h"

/* With the state directory locked. Gives the listener, which only root can reach. */
int daemon_socket_listen(int state_dir, struct error *err);
/*
 * Gives 1 and the copy's id, which lasts while *channel is open. It gives 0 if no daemon is
 * serving, if no conversation has that disk, or if a later try may succeed.
 */
int daemon_socket_ask(int state_dir, const char *disk, char copy[ID_SIZE], int *channel,
                      struct error *err);
