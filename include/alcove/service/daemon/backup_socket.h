/*
 * Lending `alcove backup` a copy of a sandbox's disk, made as a snapshot is. It connects to a
 * socket in the state directory that only root can reach, and sends the disk's id. The copy is
 * deleted when it hangs up, which it does when it has read it and the room can be used again.
 */
#pragma once

#include "alcove/base/id.h"
#include "alcove/service/core/service.h"

struct backup_socket;

/* As root, with the state directory locked. Gives the listener. */
int backup_socket_listen(int state_dir, struct error *err);
/* Takes the listener over. */
struct backup_socket *backup_socket_start(struct service *service, int listener, struct error *err);
/* Before the service is closed. */
void backup_socket_stop(struct backup_socket *loans);

/*
 * For the borrower: gives 1 and the copy's id, which lasts while *channel is open. It gives 0 if no
 * daemon is serving, if no conversation has that disk, or if a later try may succeed.
 */
int backup_socket_ask(int state_dir, const char *disk, char copy[ID_SIZE], int *channel,
                      struct error *err);
