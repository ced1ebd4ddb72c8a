/*
 * A disk while it is mounted. Its file system has a journal, and each flush of the loop device
 * syncs the disk's file. So a power cut leaves what it would of a real drive.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "alcove/base/error.h"

struct disk_mount {
    int disk;   /* the file, locked */
    int errors; /* the file once more: each opening is told once of a write that failed */
    int device; /* its loop device */
    int top;    /* the top folder */
    uint32_t size_mb;
    bool has_journal;
    bool is_expendable;
    int64_t trimmed_stamp; /* the stamp (wire.h) that disk_mount_sync_and_trim() left */
};

#define DISK_MOUNT_NONE ((struct disk_mount){.disk = -1, .errors = -1, .device = -1, .top = -1})

/* With `disk` set, which should have `size_mb`: gives an id-mapped mount that is not attached. */
int disk_mount_open(struct disk_mount *mounted, uint32_t size_mb, int user_namespace,
                    struct error *err);
/* Makes what was written durable. Once a write has failed, this always fails. */
int disk_mount_sync(const struct disk_mount *mounted, struct error *err);
/* Only the changes of names, which needs no wait for files that were not synced. */
int disk_mount_sync_names(const struct disk_mount *mounted, struct error *err);
/* disk_mount_sync(), and gives the free space back. The kernel then has nothing more to write. */
int disk_mount_sync_and_trim(struct disk_mount *mounted, struct error *err);
/* Where the kernel refuses, `size_mb` stays, and disk_open() does it later. */
void disk_mount_grow(struct disk_mount *mounted, uint32_t size_mb);
/* For a disk that is not going to be kept: it is synced no more. */
void disk_mount_set_expendable(struct disk_mount *mounted);
/* For one that is expendable or deleted: nothing waits for the host's drive. Takes some 10 ms. */
void disk_mount_stop_flushing(const struct disk_mount *mounted);
/* Whether writing it out may take longer than that. */
bool disk_mount_is_large(const struct disk_mount *mounted);
/* The disk stays locked. */
void disk_mount_close(struct disk_mount *mounted);
