/* The file system in a disk that is not mounted, and the programs of e2fsprogs that work on it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "alcove/base/error.h"

#define EXT4_BLOCK 4096

/* From the superblock. */
struct ext4_info {
    uint64_t blocks, free_blocks;
    bool has_journal;
    bool is_clean; /* it was unmounted, and the kernel has found no error in it */
};

/* Fails with `disk_damaged` if the disk holds no file system. */
int ext4_read(int disk, struct ext4_info *info, struct error *err);
/* The blocks of a file system that has `size_mb` beside its journal. */
uint64_t ext4_blocks_for(uint32_t size_mb);
bool ext4_is_smaller(const struct ext4_info *info, uint32_t size_mb);
/* What it has beside its journal. */
uint32_t ext4_size_mb(const struct ext4_info *info);

int ext4_format(int disk, uint32_t size_mb, struct error *err);
/* Gives whether that worked. If not, the journal stays, where ext4_check() would drop it. */
int ext4_replay(int disk, struct error *err);
/*
 * Repairs what the kernel has marked, and with `thorough` checks everything. Only e2fsck's own
 * verdict gives `disk_damaged`; if it could not finish, the code is `disk_unchecked`.
 */
int ext4_check(int disk, bool thorough, struct error *err);
/* Gives a checked disk at least this size, and a journal. A crash meanwhile can ruin it. */
int ext4_extend(int disk, uint32_t size_mb, struct error *err);
