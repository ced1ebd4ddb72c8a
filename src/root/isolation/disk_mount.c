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

static int set_option(const struct mounted *mounted, const char *option)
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
static bool lost_a_write(const struct mounted *mounted)
{
    return has_failed(mounted->device) || has_failed(mounted->errors);
}

int mounted_open(struct mounted *mounted, uint32_t size_mb, int user_namespace, struct error *err)
{
    char path[LOOP_PATH_SIZE], source[LOOP_PATH_SIZE + 8];
    const char *const options[] = {source, "errors=remount-ro", "noinit_itable",
                                   "?no_prefetch_block_bitmaps", NULL};
    AUTO_FREE char *again = mem_printf("/proc/self/fd/%d", mounted->disk);
    struct ext4_facts facts;
    AUTO_FD int mount = -1;

    if ((mounted->errors = open(again, O_RDONLY | O_CLOEXEC)) < 0)
        return error_errno(err, "watch the sandbox's disk");
    if (ext4_read(mounted->disk, &facts, err) < 0 ||
        (mounted->device = loop_attach(mounted->disk, path, err)) < 0)
        return -1;
    mounted->size_mb = ext4_size_mb(&facts);
    if (mounted->size_mb < size_mb && !ext4_is_smaller(&facts, size_mb))
        mounted->size_mb = size_mb;
    mounted->has_journal = facts.has_journal;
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
int mounted_sync(const struct mounted *mounted, struct error *err)
{
    if (mounted->is_abandoned)
        return 0;
    if (fcntl(mounted->disk, F_SETLKW, &(struct flock){.l_type = F_WRLCK}) < 0)
        return error_errno(err, "lock the sandbox's disk");
    if (syncfs(mounted->top) < 0 || lost_a_write(mounted))
        disk_distrust(mounted->disk);
    fcntl(mounted->disk, F_SETLK, &(struct flock){.l_type = F_UNLCK});
    if (disk_is_distrusted(mounted->disk))
        return error_set(err, ERROR_NO_SPACE, "no_space",
                         "the sandbox's files could not be written to its disk; is the state "
                         "volume full?");
    return 0;
}

/* Syncing any folder commits the journal. */
int mounted_sync_names(const struct mounted *mounted, struct error *err)
{
    if (mounted->has_journal && fsync(mounted->top) == 0 && !disk_is_distrusted(mounted->disk))
        return 0;
    return mounted_sync(mounted, err);
}

int mounted_settle(struct mounted *mounted, struct error *err)
{
    if (mounted_sync(mounted, err) < 0)
        return -1;
    if (mounted->settled == fs_modified_ns(mounted->disk, ""))
        return 0;
    /* These fail where there is no journal, or the host has no holes, which costs only space. */
    ioctl(mounted->top, EXT4_IOC_CHECKPOINT, &(uint32_t){EXT4_IOC_CHECKPOINT_FLAG_DISCARD});
    ioctl(mounted->top, FITRIM, &(struct fstrim_range){.len = UINT64_MAX});
    mounted->settled = fs_modified_ns(mounted->disk, "");
    clock_await_tick(mounted->settled);
    return 0;
}

/* With `noinit_itable`, the kernel would fill the new tables of inodes with zeros at once. */
void mounted_grow(struct mounted *mounted, uint32_t size_mb)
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

void mounted_abandon(struct mounted *mounted)
{
    mounted->is_abandoned = true;
    disk_distrust(mounted->disk);
}

bool mounted_is_large(const struct mounted *mounted)
{
    struct statvfs found;

    return fstatvfs(mounted->top, &found) == 0 &&
           (found.f_blocks - found.f_bfree) * found.f_frsize > LARGE_BYTES;
}

void mounted_stop_flushing(const struct mounted *mounted)
{
    set_option(mounted, "nobarrier");
}

/* Unmounting a settled disk changes none of its files, so its stamp stays. */
void mounted_close(struct mounted *mounted)
{
    const struct timespec times[] = {
        {.tv_nsec = UTIME_OMIT}, {mounted->settled / 1000000000, mounted->settled % 1000000000}};
    bool is_settled = mounted->top >= 0 && mounted->settled == fs_modified_ns(mounted->disk, "");

    scope_close(&mounted->top);
    mounts_release();
    if (mounted->device >= 0 && lost_a_write(mounted))
        disk_distrust(mounted->disk);
    else if (is_settled)
        futimens(mounted->disk, times);
    scope_close(&mounted->device);
    scope_close(&mounted->errors);
}
