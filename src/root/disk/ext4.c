#include "root/disk/ext4.h"

#include <endian.h>
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "alcove/base/mem.h"
#include "alcove/base/scope.h"
#include "root/disk/disk_tool.h"

#define TOOL_LIMIT_MS ((int64_t)10 * 60 * 1000)
#define BLOCKS_PER_MB ((1 << 20) / EXT4_BLOCK)
#define GROUP_BLOCKS ((uint64_t)8 * EXT4_BLOCK)
#define GROUP_DESCRIPTOR_BYTES 32
/* A last group that has little beside its tables is left off. */
#define LEAST_GROUP_BLOCKS (5 * BLOCKS_PER_MB)
#define LARGE_MB 512

#define SUPERBLOCK_AT 1024
#define MAGIC 0xef53
#define STATE_CLEAN 1
#define COMPAT_HAS_JOURNAL 4
#define INCOMPAT_RECOVER 4

#define E2FSCK_REPAIRED 3 /* the highest exit status that leaves a sound file system */
#define E2FSCK_GAVE_UP 7  /* and the highest with which it ran to its end */

/* Its beginning, as the kernel's documentation has it. */
struct superblock {
    uint32_t inodes, blocks, reserved_blocks, free_blocks, unused[10];
    uint16_t magic, state;
    uint32_t unused_too[8];
    uint32_t compat, incompat;
};

int ext4_read(int disk, struct ext4_info *info, struct error *err)
{
    struct superblock super = {0};

    if (pread(disk, &super, sizeof(super), SUPERBLOCK_AT) < 0)
        return error_errno(err, "read the sandbox's disk");
    if (le16toh(super.magic) != MAGIC)
        return error_set(err, ERROR_INTERNAL, "disk_damaged",
                         "the sandbox's disk holds no file system");
    *info = (struct ext4_info){.blocks = le32toh(super.blocks),
                               .free_blocks = le32toh(super.free_blocks),
                               .has_journal = le32toh(super.compat) & COMPAT_HAS_JOURNAL,
                               .is_clean = le16toh(super.state) == STATE_CLEAN &&
                                           !(le32toh(super.incompat) & INCOMPAT_RECOVER)};
    return 0;
}

static uint32_t journal_mb(uint32_t size_mb)
{
    return size_mb < LARGE_MB ? 4 : 16;
}

uint64_t ext4_blocks_for(uint32_t size_mb)
{
    return (uint64_t)(size_mb + journal_mb(size_mb)) * BLOCKS_PER_MB;
}

bool ext4_is_smaller(const struct ext4_info *info, uint32_t size_mb)
{
    uint64_t left_off = info->blocks % GROUP_BLOCKS ? 0 : LEAST_GROUP_BLOCKS;

    return info->blocks + left_off < ext4_blocks_for(size_mb);
}

uint32_t ext4_size_mb(const struct ext4_info *info)
{
    uint32_t whole_mb = (uint32_t)(info->blocks / BLOCKS_PER_MB);

    return info->has_journal ? whole_mb - journal_mb(whole_mb - journal_mb(0)) : whole_mb;
}

static int run(int disk, const char *const *argv, struct error *err)
{
    int status = disk_tool_run(disk, argv, TOOL_LIMIT_MS, err);

    if (status > 0)
        return error_set(err, ERROR_NO_SPACE, "no_space",
                         "%s failed with status %d; is the state volume full?", argv[0], status);
    return status;
}

/*
 * Each new disk would have to write them out, and nothing reads them. Without room for them, the
 * kernel could not grow the disk. They begin the groups whose number is a power of 3, 5 or 7.
 */
static void drop_backup_superblocks(int disk, uint64_t blocks)
{
    const uint64_t groups = (blocks + GROUP_BLOCKS - 1) / GROUP_BLOCKS;
    const uint64_t length = 1 + (groups * GROUP_DESCRIPTOR_BYTES + EXT4_BLOCK - 1) / EXT4_BLOCK;

    for (uint64_t base = 3; base <= 7; base += 2)
        for (uint64_t group = 1; group < groups; group *= base)
            fallocate(disk, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                      (off_t)(group * GROUP_BLOCKS * EXT4_BLOCK), (off_t)(length * EXT4_BLOCK));
}

int ext4_format(int disk, uint32_t size_mb, struct error *err)
{
    /* Every feature is named, so that the host's mke2fs.conf can't change the format. */
    static const char features[] = "none,has_journal,extent,dir_index,filetype,ext_attr,large_file,"
                                   "huge_file,dir_nlink,extra_isize,flex_bg,sparse_super,"
                                   "metadata_csum";
    static const char layout[] = "lazy_itable_init=1,lazy_journal_init=1,nodiscard,root_owner=0:0,"
                                 "packed_meta_blocks=1";
    AUTO_FREE char *journal = mem_printf("-Jsize=%u", journal_mb(size_mb));
    const char *const argv[] = {"/sbin/mke2fs", "-qF",          "-b4096", "-I256", "-i8192",
                                "-m0",          "-O",           features, journal, "-E",
                                layout,         DISK_TOOL_FILE, NULL};
    struct ext4_info info;

    if (ftruncate(disk, 0) < 0 || ftruncate(disk, (off_t)ext4_blocks_for(size_mb) * EXT4_BLOCK) < 0)
        return error_errno(err, "make a disk of %u MB", size_mb);
    if (run(disk, argv, err) < 0 || ext4_read(disk, &info, err) < 0)
        return -1;
    drop_backup_superblocks(disk, info.blocks);
    return 0;
}

int ext4_replay(int disk, struct error *err)
{
    const char *const argv[] = {"/sbin/e2fsck", "-p", "-Ejournal_only", DISK_TOOL_FILE, NULL};
    int status = disk_tool_run(disk, argv, TOOL_LIMIT_MS, err);

    return status < 0 ? -1 : status <= E2FSCK_REPAIRED;
}

int ext4_check(int disk, bool thorough, struct error *err)
{
    const char *const argv[] = {"/sbin/e2fsck", thorough ? "-fy" : "-y", DISK_TOOL_FILE, NULL};
    int status = disk_tool_run(disk, argv, TOOL_LIMIT_MS, err);

    if (status <= E2FSCK_REPAIRED)
        return status < 0 ? -1 : 0;
    if (status <= E2FSCK_GAVE_UP)
        return error_set(err, ERROR_INTERNAL, "disk_damaged",
                         "e2fsck could not mend the sandbox's disk");
    return error_set(err, ERROR_UNAVAILABLE, "disk_unchecked",
                     "e2fsck could not finish (status %d) on the sandbox's disk, which is kept; "
                     "try again",
                     status);
}

int ext4_extend(int disk, uint32_t size_mb, struct error *err)
{
    AUTO_FREE char *blocks = NULL, *journal = NULL;
    struct ext4_info info;
    uint64_t least;

    if (ext4_read(disk, &info, err) < 0)
        return -1;
    /* The journal takes none of the space that files had. */
    if (size_mb < ext4_size_mb(&info))
        size_mb = ext4_size_mb(&info);
    /* tune2fs gives a journal at most half of what is free. */
    least = info.blocks - info.free_blocks + LEAST_GROUP_BLOCKS +
            2 * (uint64_t)journal_mb(size_mb) * BLOCKS_PER_MB;
    if (info.has_journal || least < ext4_blocks_for(size_mb))
        least = ext4_blocks_for(size_mb);
    blocks = mem_printf("%" PRIu64, least);
    journal = mem_printf("-Jsize=%u", journal_mb(size_mb));
    if (run(disk, (const char *[]){"/sbin/resize2fs", "-f", DISK_TOOL_FILE, blocks, NULL}, err) < 0)
        return -1;
    if (info.has_journal)
        return 0;
    return run(disk, (const char *[]){"/sbin/tune2fs", journal, DISK_TOOL_FILE, NULL}, err);
}
