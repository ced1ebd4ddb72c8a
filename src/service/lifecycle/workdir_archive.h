/* Persistent workspaces: /workspace as an archive in the store of workspaces. */
#pragma once

#include "alcove/service/slots/slot.h"

#define WORKDIR_ARCHIVE_FINGERPRINT_SIZE 65

bool workdir_archive_is_on(const json_t *config);
/* Whether it is on, with `on_idle: destroy`. */
bool workdir_archive_frees_when_idle(const json_t *config);
/* The idle time after which `on_idle` is due. */
int64_t workdir_archive_idle_ms(const json_t *config, bool desktop_used);

/*
 * With the slot's lock held and a sandbox running on its disk: gives 1 once the archive is
 * durable and equals /workspace. An unchanged one is not copied again. As soon as a call waits for
 * the lock, it leaves the last archive as it is and gives 0.
 */
int workdir_archive_save(struct sandbox_slot *slot, struct sandbox *sandbox, struct error *err);
/* Unless the row's archive is whole, the next save makes a new one. It gives way like that. */
int workdir_archive_check_saved(struct sandbox_slot *slot, const json_t *row, struct error *err);
/* The saves that are waiting for an object store. The scheduler does not count them as its tasks.
 */
unsigned workdir_archive_count_uploads(const struct service *service);
/* Unpacks a row's archive into a new sandbox, durably, and gives what /workspace looks like. */
int workdir_archive_restore(struct service *service, struct sandbox *sandbox, const json_t *row,
                            char fingerprint[WORKDIR_ARCHIVE_FINGERPRINT_SIZE], struct error *err);
/* Unpacks any tar archive into a folder that exists. */
int workdir_archive_unpack(struct sandbox *sandbox, struct blob *archive, const char *folder,
                           struct error *err);
