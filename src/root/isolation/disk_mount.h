/*
 * A disk while it is mounted. Its file system has a journal, and each flush of the loop device
 * syncs the disk's file. So a power cut leaves what it would of a real drive.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "alcove/base/error.h"

struct mounted {
    int disk;   /* the file, locked */
    int errors; /* the file once more: each opening is told once of a write that failed */
    int device; /* its loop device */
    int top;    /* the top folder */
    uint32_t size_mb;
    bool has_journal;
    bool is_abandoned;
    int64_t settled; /* the stamp (wire.h) that mounted_settle() left */
};

#define MOUNTED_NONE ((struct mounted){.disk = -1, .errors = -1, .device = -1, .top = -1})

/* With `disk` set, which should have `size_mb`: gives an id-mapped mount that is not attached. */
int mounted_open(struct mounted *mounted, uint32_t size_mb, int user_namespace, struct error *err);
/* Makes what was written durable. Once a write has failed, this always fails. */
int mounted_sync(const struct mounted *mounted, struct error *err);
/* Only the changes of names, which needs no wait for files that were not synced. */
int mounted_sync_names(const struct mounted *mounted, struct error *err);
/* mounted_sync(), and gives the free space back. The kernel then has nothing more to write. */
int mounted_settle(struct mounted *mounted, struct error *err);
/* Where the kernel refuses, `size_mb` stays, and disk_open() does it later. */
void mounted_grow(struct mounted *mounted, uint32_t size_mb);
/* For a disk that is not going to be kept: it is synced no more. */
void mounted_abandon(struct mounted *mounted);
/* For one that is abandoned or deleted: nothing waits for the host's drive. Takes some 10 ms. */
void mounted_stop_flushing(const struct mounted *mounted);
/* Whether writing it out may take longer than that. */
bool mounted_is_large(const struct mounted *mounted);
/* The disk stays locked. */
void mounted_close(struct mounted *mounted);
