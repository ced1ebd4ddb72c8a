#include "root/isolation/disk_mount.h"

#include <fcntl.h>
#include <linux/loop.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "alcove/base/clock.h"
#include "alcove/base/fs.h"
#include "alcove/base/mem.h"
#include "root/disk/disk.h"
#include "root/disk/ext4.h"
#include "root/disk/loop.h"
#include "root/isolation/mounts.h"

#include <linux/fs.h> /* after sys/mount.h, with which it clashes otherwise */

#define LARGE_BYTES (8U << 20)

/* Debian 12 has no linux/ext4.h. */
#define EXT4_IOC_RESIZE_FS _IOW('f', 16, uint64_t)
#define EXT4_IOC_CHECKPOINT _IOW('f', 43, uint32_t)
#define EXT4_IOC_CHECKPOINT_FLAG_DISCARD 1

static int set_option(const struct disk_mount *mounted, const char *option)
{
    AUTO_FD int context = fspick(mounted->top, "", FSPICK_EMPTY_PATH | FSPICK_CLOEXEC);

    if (context < 0 || fsconfig(context, FSCONFIG_SET_FLAG, option, NULL, 0) < 0)
        return -1;
    return fsconfig(context, FSCONFIG_CMD_RECONFIGURE, NULL, NULL, 0);
}

/* Whether a write has failed since this was last asked. It flushes nothing. */
static bool has_failed(int fd)
{
    return sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WAIT_BEFORE) < 0;
}

/* The device tells of the host's own failure only the program whose flush came first. */
static bool lost_a_write(const struct disk_mount *mounted)
{
    return has_failed(mounted->device) || has_failed(mounted->errors);
}

int disk_mount_open(struct disk_mount *mounted, uint32_t size_mb, int user_namespace,
                    struct error *err)
{
    char path[LOOP_PATH_SIZE], source[LOOP_PATH_SIZE + 8];
    const char *const options[] = {source, "errors=remount-ro", "noinit_itable",
                                   "?no_prefetch_block_bitmaps", NULL};
    AUTO_FREE char *again = mem_printf("/proc/self/fd/%d", mounted->disk);
    struct ext4_info info;
    AUTO_FD int mount = -1;

    if ((mounted->errors = open(again, O_RDONLY | O_CLOEXEC)) < 0)
        return error_errno(err, "watch the sandbox's disk");
    if (ext4_read(mounted->disk, &info, err) < 0 ||
        (mounted->device = loop_attach(mounted->disk, path, err)) < 0)
        return -1;
    mounted->size_mb = ext4_size_mb(&info);
    if (mounted->size_mb < size_mb && !ext4_is_smaller(&info, size_mb))
        mounted->size_mb = size_mb;
    mounted->has_journal = info.has_journal;
    has_failed(mounted->device); /* forgets those of the device's last user */
    snprintf(source, sizeof(source), "source=%s", path);
    mount = mounts_new("ext4", options, MOUNTS_DISK_ATTRIBUTES | MOUNT_ATTR_NOSYMFOLLOW, err);
    if (mount < 0 || mounts_map_ids(mount, user_namespace, err) < 0 ||
        (mounted->top = fs_open_dir(mount, ".", err)) < 0)
        return -1;
    return TAKE_FD(mount);
}

/*
 * Where the host had no space for a block, the disk lacks it, yet could be unmounted as clean. The
 * kernel reports that once, though the block may be any caller's, so callers take turns. For
 * metadata, syncfs() does not report it at all if something else has synced first.
 */
int disk_mount_sync(const struct disk_mount *mounted, struct error *err)
{
    if (mounted->is_expendable)
        return 0;
    if (fcntl(mounted->disk, F_SETLKW, &(struct flock){.l_type = F_WRLCK}) < 0)
        return error_errno(err, "lock the sandbox's disk");
    if (syncfs(mounted->top) < 0 || lost_a_write(mounted))
        disk_set_needs_check(mounted->disk);
    fcntl(mounted->disk, F_SETLK, &(struct flock){.l_type = F_UNLCK});
    if (disk_needs_check(mounted->disk))
        return error_set(err, ERROR_NO_SPACE, "no_space",
                         "the sandbox's files could not be written to its disk; is the state "
                         "volume full?");
    return 0;
}

/* Syncing any folder commits the journal. */
int disk_mount_sync_names(const struct disk_mount *mounted, struct error *err)
{
    if (mounted->has_journal && fsync(mounted->top) == 0 && !disk_needs_check(mounted->disk))
        return 0;
    return disk_mount_sync(mounted, err);
}

int disk_mount_sync_and_trim(struct disk_mount *mounted, struct error *err)
{
    if (disk_mount_sync(mounted, err) < 0)
        return -1;
    if (mounted->trimmed_stamp == fs_modified_ns(mounted->disk, ""))
        return 0;
    /* These fail where there is no journal, or the host has no holes, which costs only space. */
    ioctl(mounted->top, EXT4_IOC_CHECKPOINT, &(uint32_t){EXT4_IOC_CHECKPOINT_FLAG_DISCARD});
    ioctl(mounted->top, FITRIM, &(struct fstrim_range){.len = UINT64_MAX});
    mounted->trimmed_stamp = fs_modified_ns(mounted->disk, "");
    clock_await_tick(mounted->trimmed_stamp);
    return 0;
}

/* With `noinit_itable`, the kernel would fill the new tables of inodes with zeros at once. */
void disk_mount_grow(struct disk_mount *mounted, uint32_t size_mb)
{
    uint64_t blocks = ext4_blocks_for(size_mb);
    struct stat file;

    if (size_mb <= mounted->size_mb || !mounted->has_journal || fstat(mounted->disk, &file) < 0 ||
        (file.st_size < (off_t)blocks * EXT4_BLOCK &&
         ftruncate(mounted->disk, (off_t)blocks * EXT4_BLOCK) < 0) ||
        ioctl(mounted->device, LOOP_SET_CAPACITY, 0) < 0 || set_option(mounted, "init_itable") < 0)
        return;
    if (ioctl(mounted->top, EXT4_IOC_RESIZE_FS, &blocks) == 0)
        mounted->size_mb = size_mb;
    set_option(mounted, "noinit_itable");
}

void disk_mount_set_expendable(struct disk_mount *mounted)
{
    mounted->is_expendable = true;
    disk_set_needs_check(mounted->disk);
}

bool disk_mount_is_large(const struct disk_mount *mounted)
{
    struct statvfs found;

    return fstatvfs(mounted->top, &found) == 0 &&
           (found.f_blocks - found.f_bfree) * found.f_frsize > LARGE_BYTES;
}

void disk_mount_stop_flushing(const struct disk_mount *mounted)
{
    set_option(mounted, "nobarrier");
}

/* Unmounting a trimmed disk changes none of its files, so its stamp stays. */
void disk_mount_close(struct disk_mount *mounted)
{
    const struct timespec times[] = {
        {.tv_nsec = UTIME_OMIT},
        {mounted->trimmed_stamp / 1000000000, mounted->trimmed_stamp % 1000000000}};
    bool is_trimmed =
        mounted->top >= 0 && mounted->trimmed_stamp == fs_modified_ns(mounted->disk, "");

    scope_close(&mounted->top);
    mounts_release();
    if (mounted->device >= 0 && lost_a_write(mounted))
        disk_set_needs_check(mounted->disk);
    else if (is_trimmed)
        futimens(mounted->disk, times);
    scope_close(&mounted->device);
    scope_close(&mounted->errors);
}
