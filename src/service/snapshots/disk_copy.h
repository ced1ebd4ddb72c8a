/*
 * Copies of a conversation's files and installed packages, for snapshots, forks and backups. `doc`
 * is a JSON object with a `disk` and its `image`; or the `archive` of a persistent workspace that
 * has no disk now; or neither. It also has its `size`, and the attachments that it was `delivered`.
 *
 * The caller holds the slot's `copy_lock` throughout, and sets the first three members.
 */
#pragma once

#include "alcove/service/slots/slot.h"

/* Its disk is a new one, which is deleted again unless disk_copy_keep() is called. */
struct disk_copy {
    struct sandbox_slot *slot;
    const char *snapshot; /* the one to copy, or NULL for the conversation as it is */
    enum disk_copy_kind {
        DISK_COPY_DISK,
        DISK_COPY_BACKUP, /* a disk for which the caller has found room */
        DISK_COPY_SNAPSHOT,
        DISK_COPY_AHEAD /* a snapshot that need not be true, and for which no room is made */
    } kind;

    json_t *doc;
    struct sandbox_copy params;
    bool is_copied;
};

#define AUTO_DISK_COPY __attribute__((cleanup(disk_copy_release)))

/* Without the slot's lock: copies a disk while it stays in use. That is usually all it takes.
 */
int disk_copy_prepare(struct disk_copy *copy, struct error *err);
/* With the slot's lock held, until the copy is recorded: does whatever is left to do. */
int disk_copy_finish(struct disk_copy *copy, struct error *err);
/* Makes it a conversation's own, as a stopped sandbox with the settings of the slot's. */
int disk_copy_adopt(struct db *tx, const struct disk_copy *copy, int64_t conversation,
                    json_t *notices, struct error *err);
/* Commits the transaction that names it. */
int disk_copy_keep(struct db *tx, struct disk_copy *copy, struct error *err);
void disk_copy_release(struct disk_copy *copy);

int disk_copy_snapshot_not_found(const char *id, struct error *err);
