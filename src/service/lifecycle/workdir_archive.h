/* Persistent workspaces: /workspace as an archive in the store of workspaces. */
#pragma once

#include "alcove/crypto/sha256.h"
#include "alcove/service/slots/slot.h"

/*
 * With the slot's lock held and a sandbox running on its disk: gives 1 once the archive is
 * durable and equals /workspace. An unchanged one is not copied again. As soon as a call waits for
 * the lock, it leaves the last archive as it is and gives 0.
 */
int workdir_archive_save(struct sandbox_slot *slot, struct sandbox *sandbox, struct error *err);
/* Unless its archive, if it has one, is whole, the next save makes a new one. It gives way like
 * that. */
int workdir_archive_check_saved(struct sandbox_slot *slot, const char *id, struct error *err);
/* Unpacks an archive into a new sandbox, durably, and gives what /workspace looks like. */
int workdir_archive_restore(struct service *service, struct sandbox *sandbox, const char *id,
                            char fingerprint[SHA256_HEX_SIZE], struct error *err);
/* Unpacks any tar archive into a folder that exists. */
int workdir_archive_unpack(struct sandbox *sandbox, struct blob *archive, const char *folder,
                           struct error *err);
