#include "root/disk/disk.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "alcove/base/clock.h"
#include "alcove/base/fs.h"
#include "alcove/base/log.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "root/disk/blocks.h"
#include "root/disk/ext4.h"

#define LOCK_WAIT_MS 30000
/* In the file's mode, since the mounted disk rewrites its blocks. */
#define NEEDS_CHECK S_ISVTX
#define BLANK_PREFIX "blank-"
#define DRAFT_SUFFIX ".new"
#define MOST_BLANKS 16

/* A holder may put another file in its place, or delete it. */
static int open_locked(int disks, const char *name, int flags, struct error *err)
{
    for (int64_t deadline = clock_mono_ms() + LOCK_WAIT_MS; clock_mono_ms() < deadline;) {
        AUTO_FD int disk = openat(disks, name, O_RDWR | O_NOFOLLOW | O_CLOEXEC | flags, 0600);
        struct stat file;

        if (disk < 0)
            return error_errno(err, "open the disk %s", name);
        if (flock(disk, LOCK_EX | LOCK_NB) == 0 && fstat(disk, &file) == 0 && file.st_nlink)
            return TAKE_FD(disk);
        clock_sleep_ms(1);
    }
    return error_set(err, ERROR_UNAVAILABLE, "sandbox_busy",
                     "the sandbox's disk is still in use; try again");
}

void disk_set_needs_check(int disk)
{
    fchmod(disk, 0600 | NEEDS_CHECK);
}

int disk_clear_needs_check(int disk, struct error *err)
{
    return fsync(disk) < 0 || fchmod(disk, 0600) < 0 ? error_errno(err, "save a disk") : 0;
}

bool disk_has_stamp(int disk, int64_t stamp)
{
    clock_await_tick(stamp);
    return fs_modified_ns(disk, "") == stamp;
}

bool disk_needs_check(int disk)
{
    struct stat file;

    return fstat(disk, &file) < 0 || (file.st_mode & NEEDS_CHECK);
}

struct copy {
    int from, to;
    bool is_update;
    off_t done;
};

static int write_if_unequal(void *data, off_t at, off_t length, bool equal, struct error *err)
{
    const struct copy *copy = data;

    if (equal)
        return 0;
    return blocks_copy((struct blocks_position){copy->from, at},
                       (struct blocks_position){copy->to, at}, length, err);
}

static int clear_up_to(struct copy *copy, off_t end, struct error *err)
{
    if (copy->is_update && end > copy->done &&
        fallocate(copy->to, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, copy->done,
                  end - copy->done) < 0)
        return error_errno(err, "copy a disk");
    return 0;
}

static int copy_range(void *data, off_t at, off_t length, bool equal, struct error *err)
{
    struct copy *copy = data;

    if (clear_up_to(copy, at, err) < 0)
        return -1;
    copy->done = at + length;
    if (!copy->is_update)
        return write_if_unequal(copy, at, length, equal, err);
    return blocks_compare((struct blocks_position){copy->from, at},
                          (struct blocks_position){copy->to, at}, length, write_if_unequal, copy,
                          err);
}

int disk_copy(int from, int to, struct error *err)
{
    struct stat source, target;
    struct copy copy = {from, to, false, 0};

    if (fstat(from, &source) < 0 || fstat(to, &target) < 0 || ftruncate(to, source.st_size) < 0)
        return error_errno(err, "copy a disk");
    copy.is_update = target.st_size > 0;
    return blocks_each(from, copy_range, &copy, err) < 0 ? -1
                                                         : clear_up_to(&copy, source.st_size, err);
}

static bool is_draft(const char *name)
{
    return text_equal(strchrnul(name, '.'), DRAFT_SUFFIX);
}

void disk_remove_leftovers(int disks)
{
    AUTO(closedir) DIR *listing = fs_list(disks, ".", &(struct error){0});

    for (struct dirent *entry; listing && (entry = fs_next(listing));)
        if (text_starts(entry->d_name, BLANK_PREFIX) || is_draft(entry->d_name))
            unlinkat(disks, entry->d_name, 0);
}

/* Any that is still wanted is soon made again. */
static void remove_surplus_blanks(int disks)
{
    AUTO(closedir) DIR *listing = fs_list(disks, ".", &(struct error){0});
    unsigned count = 0;

    for (struct dirent *entry; listing && (entry = fs_next(listing));)
        if (text_starts(entry->d_name, BLANK_PREFIX) && !is_draft(entry->d_name) &&
            ++count >= MOST_BLANKS)
            unlinkat(disks, entry->d_name, 0);
}

/* New disks are copies of a blank one of their size, which is made when it is first needed. */
static int open_blank(int disks, uint32_t size_mb, struct error *err)
{
    AUTO_FREE char *name = mem_printf(BLANK_PREFIX "%u", size_mb);
    AUTO_FREE char *draft_name = mem_printf("%s" DRAFT_SUFFIX, name);
    AUTO_FD int draft = -1;
    int blank = openat(disks, name, O_RDONLY | O_CLOEXEC);

    if (blank >= 0)
        return blank;
    draft = open_locked(disks, draft_name, O_CREAT, err);
    if (draft < 0)
        return -1;
    blank = openat(disks, name, O_RDONLY | O_CLOEXEC);
    if (blank >= 0) { /* another worker was first */
        unlinkat(disks, draft_name, 0);
        return blank;
    }
    remove_surplus_blanks(disks);
    if (ext4_format(draft, size_mb, err) < 0)
        return -1;
    if (renameat(disks, draft_name, disks, name) < 0 || flock(draft, LOCK_UN) < 0)
        return error_errno(err, "save a blank disk");
    return TAKE_FD(draft);
}

int disk_create(int disks, const char *id, uint32_t size_mb, struct error *err)
{
    AUTO_FD int blank = open_blank(disks, size_mb, err);
    AUTO_FD int disk = blank < 0 ? -1 : open_locked(disks, id, O_CREAT | O_EXCL, err);

    if (disk >= 0 && disk_copy(blank, disk, err) < 0) {
        unlinkat(disks, id, 0);
        return -1;
    }
    if (disk >= 0)
        sync_file_range(disk, 0, 0, SYNC_FILE_RANGE_WRITE); /* only a head start */
    return TAKE_FD(disk);
}

/* As much again may take at most half of what is free, since nothing has made room for it. */
static int check_room(int disk, struct error *err)
{
    struct statvfs volume;
    struct stat file;

    if (fstat(disk, &file) < 0 || fstatvfs(disk, &volume) < 0)
        return error_errno(err, "measure the state volume");
    if ((uint64_t)file.st_blocks * 512 > volume.f_bavail * volume.f_frsize / 2)
        return error_set(err, ERROR_NO_SPACE, "no_space",
                         "the state volume has too little room to work on the sandbox's disk");
    return 0;
}

/*
 * Without a journal, nothing tells whether all that was written arrived. A journal that can't be
 * replayed is given up only if a lack of room is not the cause.
 */
static int repair(int disk, struct ext4_info *info, struct error *err)
{
    bool thorough = disk_needs_check(disk) || !info->has_journal;
    int replayed = 1;

    if (info->is_clean && !thorough)
        return 0;
    if (info->has_journal &&
        ((replayed = ext4_replay(disk, err)) < 0 || (!replayed && check_room(disk, err) < 0)))
        return -1;
    disk_set_needs_check(disk); /* in case the repair is cut short */
    if (ext4_check(disk, thorough || !replayed, err) < 0 || disk_clear_needs_check(disk, err) < 0)
        return -1;
    return ext4_read(disk, info, err);
}

/* On a copy, which takes the disk's place once it is whole and durable. Gives that. */
static int extend(int disks, const char *id, int disk, uint32_t size_mb, struct error *err)
{
    AUTO_FREE char *draft_name = mem_printf("%s" DRAFT_SUFFIX, id);
    AUTO_FD int draft = -1;

    if (check_room(disk, err) < 0 ||
        (draft = open_locked(disks, draft_name, O_CREAT | O_TRUNC, err)) < 0)
        return -1;
    if (disk_copy(disk, draft, err) == 0 && ext4_extend(draft, size_mb, err) == 0) {
        if (fsync(draft) == 0 && renameat(disks, draft_name, disks, id) == 0)
            return TAKE_FD(draft);
        error_fill_errno(err, "save the copy");
    }
    unlinkat(disks, draft_name, 0);
    return -1;
}

int disk_open(int disks, const char *id, uint32_t size_mb, struct error *err)
{
    AUTO_FD int disk = open_locked(disks, id, 0, err), extended = -1;
    struct ext4_info info;

    if (disk < 0 && err->errnum == ENOENT)
        return error_set(err, ERROR_INTERNAL, "disk_lost", "the disk %s is missing", id);
    if (disk < 0 || ext4_read(disk, &info, err) < 0 || repair(disk, &info, err) < 0)
        return -1;
    if (info.has_journal && !ext4_is_smaller(&info, size_mb))
        return TAKE_FD(disk);
    extended = extend(disks, id, disk, size_mb, err);
    if (extended >= 0)
        return fsync(disks) < 0 ? error_errno(err, "save the disk's name") : TAKE_FD(extended);
    /* Its files stay within reach, so that room can be made. */
    log_warn("the disk %s gets its %s at a later start: %s", id,
             info.has_journal ? "new size" : "journal", err->detail);
    return TAKE_FD(disk);
}

int disk_open_copy(int disks, const char *id, struct error *err)
{
    return open_locked(disks, id, O_CREAT, err);
}

int disk_delete(int disks, const char *id, struct error *err)
{
    AUTO_FD int disk = open_locked(disks, id, 0, err);

    if (disk < 0)
        return err->errnum == ENOENT || err->errnum == EISDIR ? 0 : -1;
    return unlinkat(disks, id, 0) < 0 && errno != ENOENT ? error_errno(err, "delete a disk") : 0;
}
