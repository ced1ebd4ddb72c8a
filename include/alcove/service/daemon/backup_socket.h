/*
 * Giving `alcove backup` a copy of a sandbox's disk, made as a snapshot is. It connects to a socket
 * in the state directory that only root can reach, and sends the disk's id. The copy is deleted
 * when it hangs up, which it does when it has read it and the room can be used again.
 */
#pragma once

#include "alcove/service/core/service.h"

/* Takes the listener over. */
struct backup_socket *backup_socket_start(struct service *service, int listener, struct error *err);
/* Before the service is closed. */
void backup_socket_stop(struct backup_socket *server);
