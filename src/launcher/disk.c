/*
 * Disks have no journal and pass no flush on to the host, which makes them quick to mount and keeps
 * sandboxed code from making the host sync. The host's page cache keeps a disk whole for as long
 * as the host is up, so each disk records the boot in which it was last used, and is checked if
 * that was another one, or if it was not unmounted cleanly, or if a write to it failed.
 */
#include "alcove/launcher/disk.h"

#include <endian.h>
#include <fcntl.h>
#include <grp.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "alcove/base/clock.h"
#include "alcove/base/fs.h"
#include "alcove/base/mem.h"
#include "alcove/launcher/ids.h"
#include "alcove/launcher/loop.h"
#include "alcove/launcher/mounts.h"

#include <linux/fs.h> /* after sys/mount.h, with which it clashes otherwise */

#define LOCK_WAIT_MS 30000
#define BOOT_ID_LENGTH 36  /* kept at offset 0, in the boot sector that ext4 leaves alone */
#define EXT4_STATE_AT 1082 /* s_state, in the superblock */
#define EXT4_CLEAN 1
#define E2FSCK_MENDED 3 /* the highest exit status that leaves a sound file system */
/* In the file's mode, since the mounted disk rewrites its first block. */
#define DISTRUSTED S_ISVTX
#define TOOL_DISK "/proc/self/fd/0"
/* Other disks' tools have the same id, and nothing of this one may outlive it. */
#define TOOL_NAMESPACES (CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC)

static _Noreturn void become_tool(int disk, const char *path, const char *const *argv)
{
    static char *const environment[] = {"LC_ALL=C", NULL};
    const uid_t id = IDS_DISK_TOOL;
    int null = open("/dev/null", O_WRONLY | O_CLOEXEC);

    if (dup2(disk, 0) == 0 && dup2(null, 1) == 1 && dup2(null, 2) == 2 &&
        close_range(3, ~0U, 0) == 0 &&
        mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) == 0 &&
        setgroups(0, NULL) == 0 && setresgid(id, id, id) == 0 && setresuid(id, id, id) == 0 &&
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0)
        execve(path, (char *const *)argv, environment);
    _exit(127);
}

/*
 * Runs a program of e2fsprogs on the disk, and gives its exit status. After a power cut it may read
 * what sandboxed code wrote as if it were metadata, so it runs as a user that owns nothing else.
 */
static int run_tool(int disk, const char *const *argv, struct error *err)
{
    AUTO_FREE char *path = mem_printf("/sbin/%s", argv[0]);
    int status;
    pid_t pid;

    if (access(path, X_OK) < 0)
        return error_errno(err, "%s is needed: install e2fsprogs", path);
    if (fchown(disk, IDS_DISK_TOOL, 0) < 0)
        return error_errno(err, "lend a disk to %s", argv[0]);
    pid = (pid_t)syscall(SYS_clone, TOOL_NAMESPACES | SIGCHLD, NULL, NULL, NULL, NULL);
    if (pid == 0)
        become_tool(disk, path, argv);
    if (pid < 0 || waitpid(pid, &status, 0) < 0 || fchown(disk, 0, 0) < 0 || fchmod(disk, 0600) < 0)
        return error_errno(err, "run %s", argv[0]);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

static int open_locked(int disks, const char *name, int flags, struct error *err)
{
    AUTO_FD int disk = openat(disks, name, O_RDWR | O_NOFOLLOW | O_CLOEXEC | flags, 0600);
    int64_t deadline = clock_mono_ms() + LOCK_WAIT_MS;

    if (disk < 0)
        return error_errno(err, "open the disk %s", name);
    while (flock(disk, LOCK_EX | LOCK_NB) < 0) {
        if (errno != EWOULDBLOCK)
            return error_errno(err, "lock the disk %s", name);
        if (clock_mono_ms() > deadline)
            return error_set(err, ERROR_UNAVAILABLE, "sandbox_busy",
                             "the sandbox's disk is still in use; try again");
        clock_sleep_ms(1);
    }
    return TAKE_FD(disk);
}

static int copy_sparse(int from, int to, struct error *err)
{
    struct stat source;
    off_t at = 0;

    if (ioctl(to, FICLONE, from) == 0)
        return 0;
    if (fstat(from, &source) < 0 || ftruncate(to, source.st_size) < 0)
        return error_errno(err, "copy a disk");
    while ((at = lseek(from, at, SEEK_DATA)) >= 0) {
        off_t end = lseek(from, at, SEEK_HOLE), out = at;

        while (at < end && copy_file_range(from, &at, to, &out, (size_t)(end - at), 0) > 0)
            continue;
        if (at != end)
            return error_errno(err, "copy a disk");
    }
    return errno == ENXIO ? 0 : error_errno(err, "copy a disk");
}

static int format(int disk, uint32_t size_mb, struct error *err)
{
    /* Every feature is named, so that the host's mke2fs.conf can't change the format. */
    static const char features[] = "none,extent,dir_index,filetype,ext_attr,large_file,huge_file,"
                                   "dir_nlink,extra_isize,flex_bg,sparse_super,sparse_super2,"
                                   "metadata_csum";
    static const char layout[] = "lazy_itable_init=1,num_backup_sb=0,nodiscard,root_owner=0:0";
    static const char *const argv[] = {"mke2fs", "-qF",    "-b4096", "-I256", "-i8192",  "-m0",
                                       "-O",     features, "-E",     layout,  TOOL_DISK, NULL};
    int status;

    if (ftruncate(disk, 0) < 0 || ftruncate(disk, (off_t)size_mb << 20) < 0)
        return error_errno(err, "make a disk of %u MB", size_mb);
    status = run_tool(disk, argv, err);
    if (status > 0)
        return error_set(err, ERROR_NO_SPACE, "no_space",
                         "mke2fs failed with status %d; is the state volume full?", status);
    return status;
}

/* New disks are copies of a blank one of their size, which is made when it is first needed. */
static int open_blank(int disks, uint32_t size_mb, struct error *err)
{
    AUTO_FREE char *name = mem_printf("blank-%u", size_mb);
    AUTO_FREE char *draft_name = mem_printf("%s.new", name);
    AUTO_FD int draft = -1;
    int blank = openat(disks, name, O_RDONLY | O_CLOEXEC);

    if (blank >= 0)
        return blank;
    draft = open_locked(disks, draft_name, O_CREAT, err);
    if (draft < 0)
        return -1;
    if (faccessat(disks, name, F_OK, 0) == 0)
        unlinkat(disks, draft_name, 0); /* another worker was first */
    else if (format(draft, size_mb, err) < 0)
        return -1;
    else if (fsync(draft) < 0 || renameat(disks, draft_name, disks, name) < 0)
        return error_errno(err, "save a blank disk");
    blank = openat(disks, name, O_RDONLY | O_CLOEXEC);
    return blank < 0 ? error_errno(err, "open a blank disk") : blank;
}

static int read_boot_id(char id[BOOT_ID_LENGTH], struct error *err)
{
    AUTO_FD int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);

    if (fd < 0 || read(fd, id, BOOT_ID_LENGTH) != BOOT_ID_LENGTH)
        return error_errno(err, "read the boot id");
    return 0;
}

static int mark_boot(int disk, const char id[BOOT_ID_LENGTH], struct error *err)
{
    return pwrite(disk, id, BOOT_ID_LENGTH, 0) < 0 ? error_errno(err, "write to a disk") : 0;
}

int disk_create(int disks, const char *id, uint32_t size_mb, struct error *err)
{
    AUTO_FD int blank = open_blank(disks, size_mb, err);
    AUTO_FD int disk = -1;
    char boot[BOOT_ID_LENGTH];

    if (blank < 0 || read_boot_id(boot, err) < 0 ||
        (disk = open_locked(disks, id, O_CREAT | O_EXCL, err)) < 0)
        return -1;
    if (copy_sparse(blank, disk, err) < 0 || mark_boot(disk, boot, err) < 0) {
        unlinkat(disks, id, 0);
        return -1;
    }
    return TAKE_FD(disk);
}

void disk_distrust(int disk)
{
    fchmod(disk, 0600 | DISTRUSTED);
}

static bool is_distrusted(int disk)
{
    struct stat file;

    return fstat(disk, &file) < 0 || (file.st_mode & DISTRUSTED);
}

static bool is_sound(int disk, const char boot[BOOT_ID_LENGTH])
{
    char marked[BOOT_ID_LENGTH];
    uint16_t state;

    return !is_distrusted(disk) && pread(disk, marked, sizeof(marked), 0) == sizeof(marked) &&
           memcmp(marked, boot, sizeof(marked)) == 0 &&
           pread(disk, &state, sizeof(state), EXT4_STATE_AT) == sizeof(state) &&
           le16toh(state) == EXT4_CLEAN;
}

int disk_open(int disks, const char *id, struct error *err)
{
    static const char *const argv[] = {"e2fsck", "-fy", TOOL_DISK, NULL};
    AUTO_FD int disk = open_locked(disks, id, 0, err);
    char boot[BOOT_ID_LENGTH];
    int status;

    if (disk < 0 && err->errnum == ENOENT)
        return error_set(err, ERROR_INTERNAL, "disk_lost", "the disk %s is missing", id);
    if (disk < 0 || read_boot_id(boot, err) < 0)
        return -1;
    if (is_sound(disk, boot))
        return TAKE_FD(disk);
    status = run_tool(disk, argv, err); /* which resets the mode */
    if (status > E2FSCK_MENDED) {
        disk_distrust(disk);
        return error_set(err, ERROR_INTERNAL, "disk_damaged",
                         "e2fsck could not mend the disk %s (status %d)", id, status);
    }
    return status < 0 || mark_boot(disk, boot, err) < 0 ? -1 : TAKE_FD(disk);
}

int disk_check_writes(int device)
{
    return sync_file_range(device, 0, 0, SYNC_FILE_RANGE_WAIT_BEFORE);
}

int disk_mount(int disk, int *device, struct error *err)
{
    char path[LOOP_PATH_SIZE], source[LOOP_PATH_SIZE + 8];
    const char *const options[] = {source,          "errors=remount-ro",          "nobarrier",
                                   "noinit_itable", "?no_prefetch_block_bitmaps", NULL};

    *device = loop_attach(disk, path, err);
    if (*device < 0)
        return -1;
    disk_check_writes(*device); /* forgets those of the device's last user */
    snprintf(source, sizeof(source), "source=%s", path);
    return mounts_new("ext4", options, MOUNTS_DISK_ATTRIBUTES | MOUNT_ATTR_NOSYMFOLLOW, err);
}

int disk_copy(int disks, int disk, const char *target, struct error *err)
{
    AUTO_FD int copy = open_locked(disks, target, O_CREAT | O_EXCL, err);
    int result;

    if (copy < 0)
        return -1;
    if (is_distrusted(disk))
        disk_distrust(copy);
    result = copy_sparse(disk, copy, err);
    if (result == 0 && (fsync(copy) < 0 || fsync(disks) < 0))
        result = error_errno(err, "save the copy of a disk");
    if (result < 0)
        unlinkat(disks, target, 0);
    return result;
}

int disk_delete(int disks, const char *id, struct error *err)
{
    AUTO_FD int disk = open_locked(disks, id, 0, err);

    if (disk < 0)
        return err->errnum == ENOENT ? 0 : -1;
    return unlinkat(disks, id, 0) < 0 && errno != ENOENT ? error_errno(err, "delete a disk") : 0;
}
