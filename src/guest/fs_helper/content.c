#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <sys/xattr.h>

#include "alcove/base/fs.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "guest/fs_helper/fs_helper.h"

static char chunk[256 << 10];

bool content_is_stored(int fd)
{
    struct statfs system;

    return fstatfs(fd, &system) == 0 && system.f_type != PROC_SUPER_MAGIC &&
           system.f_type != SYSFS_MAGIC;
}

static int open_file(const char *path, int flags, struct stat *info)
{
    int fd = open(path, flags | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, DEFFILEMODE);

    if (fd < 0 || fstat(fd, info) < 0)
        report_failure("opened", path);
    if (S_ISDIR(info->st_mode))
        report_refusal(EISDIR, path, "is a directory");
    if (!S_ISREG(info->st_mode) || !content_is_stored(fd))
        report_refusal(EINVAL, path, "is not an ordinary file; use a command for it");
    return fd;
}

int content_copy(int from, int to)
{
    struct error err;
    ssize_t got;

    while ((got = read(from, chunk, sizeof(chunk))) > 0)
        if (fs_write_all(to, chunk, (size_t)got, &err) < 0)
            return errno = err.errnum, -1;
    return (int)got;
}

void content_read(const struct fs_helper_task *task)
{
    struct stat info;
    AUTO_FD int fd = open_file(task->path, O_RDONLY, &info);
    json_t *entry = report_describe(task->path);

    if (!entry)
        report_failure("found", task->path);
    json_object_set_new(entry, "size", json_integer(info.st_size)); /* not that of a link */
    report_line(entry);
    if (fflush(stdout) != 0 || content_copy(fd, STDOUT_FILENO) < 0)
        exit(1);
}

static int receive(int to)
{
    struct error err;

    for (uint32_t left; fread(&left, sizeof(left), 1, stdin) == 1;) {
        if (left == 0)
            return 0;
        for (size_t got; left; left -= (uint32_t)got) {
            got = fread(chunk, 1, left < sizeof(chunk) ? left : sizeof(chunk), stdin);
            if (got == 0)
                return errno = EPIPE, -1;
            if (fs_write_all(to, chunk, got, &err) < 0)
                return errno = err.errnum, -1;
        }
    }
    return errno = EPIPE, -1;
}

/* Nameless, and on the disk rather than in memory. */
static int open_draft(void)
{
    char name[] = "/.alcove-draft-XXXXXX";
    int fd = mkostemp(name, O_CLOEXEC);

    return fd < 0 || unlink(name) < 0 ? -1 : fd;
}

/* In place, for its links and its watchers, but only once all has come and there is room. */
static int overwrite(int fd)
{
    AUTO_FD int draft = open_draft();
    off_t size;

    if (draft < 0 || receive(draft) < 0 || (size = lseek(draft, 0, SEEK_CUR)) < 0 ||
        (size && fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, size) < 0 && errno != EOPNOTSUPP) ||
        lseek(draft, 0, SEEK_SET) < 0 || content_copy(draft, fd) < 0)
        return -1;
    return ftruncate(fd, size);
}

static int replace_metadata(int fd, json_t *metadata)
{
    ssize_t length = flistxattr(fd, chunk, sizeof(chunk));
    const char *name;
    json_t *value;

    for (name = chunk; name - chunk < length; name += strlen(name) + 1)
        if (text_starts(name, FS_HELPER_METADATA_PREFIX) && fremovexattr(fd, name) < 0)
            return -1;
    json_object_foreach (metadata, name, value) {
        AUTO_FREE char *whole = mem_printf(FS_HELPER_METADATA_PREFIX "%s", name);

        if (fsetxattr(fd, whole, json_string_value(value), json_string_length(value), 0) < 0)
            return -1;
    }
    return 0;
}

void content_write(const struct fs_helper_task *task)
{
    bool is_new = lstat(task->path, &(struct stat){0}) < 0;
    AUTO_FD int fd = -1;
    struct stat info;

    tree_make_parents(task, task->path);
    fd = open_file(task->path, O_WRONLY | O_CREAT, &info);
    if ((is_new ? receive(fd) : overwrite(fd)) < 0) {
        int cause = errno;

        if (is_new)
            unlink(task->path);
        errno = cause;
        report_failure("written", task->path);
    }
    if (fchown(fd, task->uid, task->gid) < 0)
        report_failure("given to its user", task->path);
    if (replace_metadata(fd, json_loads(task->argument, 0, NULL)) < 0)
        report_failure("given its metadata", task->path);
    report_entry(task->path);
}
