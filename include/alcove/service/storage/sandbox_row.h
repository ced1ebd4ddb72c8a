/*
 * The table `sandboxes`, which only sandbox_row.c writes. `db` may be a transaction. The functions
 * that change it give the number of rows changed.
 */
#pragma once

#include "alcove/base/error.h"
#include "alcove/store/db/db.h"
#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

/* A conversation's row. What is null, and all of it before the first sandbox, is NULL or 0. */
struct sandbox_row {
    json_t *doc; /* which the rest points into */
    int64_t conversation;
    const char *state; /* "running", "paused", "stopped", or "none" where there is no disk */
    const char *disk, *image;
    int64_t disk_bytes;
    const char *boot; /* of the host, in which it last ran */
    /* The version of the attachments that its disk was given, and the same when last made durable.
     */
    int64_t delivered, flushed;
    int64_t used_at, rested_at, expires_at, due_at; /* since the epoch */
    json_t *notices;                                /* for the next run */
    const char *archive, *archived_at;              /* its saved /workspace */
    int64_t archive_bytes, archive_delivered;
    json_t *settings; /* the configuration that it last had, less what can hold a secret */
    const char *outputs_delivered_in; /* the boot in which its disk had nothing undelivered */
};

void sandbox_row_release(struct sandbox_row *row);
#define AUTO_SANDBOX_ROW __attribute__((cleanup(sandbox_row_release)))

/* Gives 1, or 0 if the conversation is not there. */
int sandbox_row_load(struct db *db, int64_t conversation, struct sandbox_row *row,
                     struct error *err);

/* When a disk at rest goes, and when a persistent one that stays longer is saved; 0 for never. */
struct sandbox_row_expiry {
    int64_t free_at, save_at;
};

/* Of `started` it takes conversation, disk, image, boot, delivered and settings. `fingerprint` is
 * empty unless the disk is new and was filled from the archive. */
int sandbox_row_start(struct db *db, const struct sandbox_row *started, const char *fingerprint,
                      struct error *err);
int sandbox_row_resume(struct db *db, int64_t conversation, struct error *err);
/* Of `rested` it takes conversation, state, used_at, rested_at and disk_bytes. The time to its
 * deletion runs from when it first stopped running. */
int sandbox_row_rest(struct db *db, const struct sandbox_row *rested,
                     struct sandbox_row_expiry expiry, struct error *err);
/* Makes it a stopped one's, with the files and the settings of `copy`. It takes the size of either
 * from `disk_bytes`. */
int sandbox_row_adopt(struct db *tx, const struct sandbox_row *copy,
                      struct sandbox_row_expiry expiry, struct error *err);
/* Unless it keeps the archive, what the next run was to be told about the files goes with them. */
int sandbox_row_drop_disk(struct db *db, int64_t conversation, bool keep_archive,
                          struct error *err);
/* When its files have become a snapshot's. */
int sandbox_row_drop_files(struct db *db, int64_t conversation, struct error *err);

int sandbox_row_touch(struct db *db, int64_t conversation, struct error *err);
int sandbox_row_set_notices(struct db *db, int64_t conversation, const json_t *notices,
                            struct error *err);
int sandbox_row_set_disk_bytes(struct db *db, int64_t conversation, uint64_t bytes,
                               struct error *err);
int sandbox_row_patch_settings(struct db *db, int64_t conversation, const json_t *patch,
                               struct error *err);
int sandbox_row_set_outputs_delivered(struct db *db, int64_t conversation, const char *boot,
                                      struct error *err);

int sandbox_row_set_expiry(struct db *db, int64_t conversation, struct sandbox_row_expiry expiry,
                           struct error *err);
/* Its persistent workspace has been saved. */
int sandbox_row_clear_save(struct db *db, int64_t conversation, struct error *err);
/* After a failure: what is due waits, the longer the more time has passed since the last use. */
int sandbox_row_postpone_expiry(struct db *db, int64_t conversation, struct error *err);

int sandbox_row_set_delivered(struct db *db, int64_t conversation, int64_t version,
                              struct error *err);
/* When it comes to rest. Unless its disk was flushed, the newer attachments will be copied in
 * again. */
int sandbox_row_settle_delivered(struct db *db, int64_t conversation, bool flushed,
                                 struct error *err);
/* The same for all that last ran in another boot of the host. */
int sandbox_row_recover_delivered(struct db *db, const char *boot, struct error *err);
int sandbox_row_raise_flushed(struct db *db, const char *disk, int64_t version, struct error *err);

int sandbox_row_set_archive(struct db *db, int64_t conversation, const char *archive,
                            uint64_t bytes, const char *fingerprint, struct error *err);
/* Gives 1 if the archive has this fingerprint, and so has the attachments that the disk has. */
int sandbox_row_confirm_archive(struct db *db, int64_t conversation, const char *fingerprint,
                                struct error *err);
/* So that the next save makes a new one. */
int sandbox_row_distrust_archive(struct db *db, int64_t conversation, struct error *err);

/* For a backup's copy of the database, whose local disks of the boot ?1 are copied whole. */
extern const char sandbox_row_mark_flushed[];
