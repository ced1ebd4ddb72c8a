#include "alcove/base/fs.h"

#include <fcntl.h>
#include <stdarg.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "alcove/base/id.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"

#ifndef MFD_EXEC
#define MFD_EXEC 0x10U
#endif

/* Below this depth fs_remove_tree() moves folders up instead of descending into them. */
#define REMOVE_MAX_DEPTH 32

int fs_write_all(int fd, const void *bytes, size_t length, struct error *err)
{
    for (size_t done = 0; done < length;) {
        ssize_t wrote = TEMP_FAILURE_RETRY(write(fd, (const char *)bytes + done, length - done));

        if (wrote < 0)
            return error_errno(err, "write");
        done += (size_t)wrote;
    }
    return 0;
}

int fs_read_file(int dir, const char *name, struct buf *contents, struct error *err)
{
    AUTO_FD int fd = openat(dir, name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);

    if (fd < 0)
        return error_errno(err, "open %s", name);
    return buf_read_fd(contents, fd, err) < 0 ? error_wrap(err, "%s", name) : 0;
}

int fs_set(int dir, const char *name, struct error *err, const char *format, ...)
{
    AUTO_FD int fd = openat(dir, name, O_WRONLY | O_NOFOLLOW | O_CLOEXEC);
    char value[256];
    va_list arguments;

    if (fd < 0)
        return error_errno(err, "open %s", name);
    va_start(arguments, format);
    vsnprintf(value, sizeof(value), format, arguments);
    va_end(arguments);
    if (write(fd, value, strlen(value)) < 0)
        return error_errno(err, "write \"%s\" to %s", value, name);
    return 0;
}

static int create(int dir, const char *name, mode_t mode, const void *bytes, size_t length,
                  struct error *err)
{
    AUTO_FD int fd = openat(dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);

    if (fd < 0 || fchmod(fd, mode) < 0)
        return error_errno(err, "create %s", name);
    if (fs_write_all(fd, bytes, length, err) < 0) {
        unlinkat(dir, name, 0);
        return error_wrap(err, "%s", name);
    }
    return TAKE_FD(fd);
}

int fs_create(int dir, const char *name, mode_t mode, const void *bytes, size_t length,
              struct error *err)
{
    AUTO_FD int fd = create(dir, name, mode, bytes, length, err);

    return fd < 0 ? -1 : 0;
}

int fs_replace(int dir, const char *name, mode_t mode, const void *bytes, size_t length,
               struct error *err)
{
    AUTO_FREE char *draft = mem_printf("%s.new", name);
    AUTO_FD int fd = -1;

    unlinkat(dir, draft, 0);
    fd = create(dir, draft, mode, bytes, length, err);
    if (fd < 0)
        return -1;
    if (fsync(fd) < 0 || renameat(dir, draft, dir, name) < 0 || fsync(dir) < 0)
        return error_errno(err, "save %s", name);
    return 0;
}

int fs_openat2(int dir, const char *path, unsigned flags, unsigned resolve)
{
    struct open_how how = {.flags = flags | O_CLOEXEC, .resolve = resolve};

    return (int)syscall(SYS_openat2, dir, path, &how, sizeof(how));
}

int fs_open_dir(int dir, const char *name, struct error *err)
{
    int fd = openat(dir, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

    return fd < 0 ? error_errno(err, "open %s", name) : fd;
}

int fs_make_dir(int dir, const char *name, mode_t mode, struct error *err)
{
    if (mkdirat(dir, name, mode) < 0 && errno != EEXIST)
        return error_errno(err, "make %s", name);
    return fs_open_dir(dir, name, err);
}

int fs_make_path(const char *path, mode_t mode, struct error *err)
{
    AUTO_FREE char *copy = mem_strndup(path, strlen(path));
    int fd;

    for (char *slash = copy; *slash && (slash = strchr(slash + 1, '/')) && slash[1];) {
        *slash = '\0';
        mkdir(copy, 0755); /* a failure that matters shows below */
        *slash = '/';
    }
    if (mkdir(path, mode) < 0 && errno != EEXIST)
        return error_errno(err, "make %s", path);
    fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? error_errno(err, "open %s", path) : fd;
}

int fs_check_owner(int dir, const char *name, struct error *err)
{
    struct stat status;

    if (fstat(dir, &status) < 0)
        return error_errno(err, "inspect %s", name);
    if (status.st_uid != 0 || (status.st_mode & (S_IWGRP | S_IWOTH)))
        return error_set(err, ERROR_FORBIDDEN, "unsafe_folder",
                         "%s must belong to root and be writable by root alone", name);
    return 0;
}

int64_t fs_modified_ns(int dir, const char *name)
{
    struct stat found;

    if (fstatat(dir, name, &found, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW) < 0)
        return -1;
    return (int64_t)found.st_mtim.tv_sec * 1000000000 + found.st_mtim.tv_nsec;
}

int fs_sealed(const char *label, const void *bytes, size_t length, struct error *err)
{
    AUTO_FD int fd = memfd_create(label, MFD_CLOEXEC | MFD_ALLOW_SEALING | MFD_EXEC);

    if (fd < 0 && errno == EINVAL) /* before Linux 6.3, where every such file can be run */
        fd = memfd_create(label, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0)
        return error_errno(err, "make a file in memory");
    if (fs_write_all(fd, bytes, length, err) < 0)
        return -1;
    /* Seals don't cover extended attributes, which anyone with write permission may set. */
    if (fchmod(fd, 0555) < 0 ||
        fcntl(fd, F_ADD_SEALS, F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE) < 0 ||
        lseek(fd, 0, SEEK_SET) < 0)
        return error_errno(err, "seal a file in memory");
    return TAKE_FD(fd);
}

static DIR *list(int dir, const char *name, unsigned resolve, struct error *err)
{
    int fd = fs_openat2(dir, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW, resolve);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);

    if (!listing) {
        error_fill_errno(err, "list %s", name);
        scope_close(&fd);
    }
    return listing;
}

DIR *fs_list(int dir, const char *name, struct error *err)
{
    return list(dir, name, 0, err);
}

struct dirent *fs_next(DIR *listing)
{
    struct dirent *entry;

    do
        entry = readdir(listing);
    while (entry && (text_equal(entry->d_name, ".") || text_equal(entry->d_name, "..")));
    return entry;
}

/* `top` is the tree's own folder, once it is open. */
static int remove_entry(int dir, const char *name, int top, int depth, struct error *err)
{
    AUTO(closedir) DIR *listing = NULL;
    char fresh[ID_SIZE];
    bool found;

    if (unlinkat(dir, name, 0) == 0 || errno == ENOENT)
        return 0;
    if (errno != EISDIR)
        return error_errno(err, "remove %s", name);
    if (depth == REMOVE_MAX_DEPTH) {
        id_new(fresh);
        return renameat(dir, name, top, fresh) < 0 ? error_errno(err, "move %s", name) : 0;
    }
    listing = list(dir, name, RESOLVE_NO_XDEV, err);
    if (!listing)
        return -1;
    do {
        int inside = dirfd(listing);

        found = false;
        rewinddir(listing);
        for (struct dirent *entry; (entry = fs_next(listing)); found = true)
            if (remove_entry(inside, entry->d_name, depth ? top : inside, depth + 1, err) < 0)
                return -1;
    } while (found && depth == 0);
    if (unlinkat(dir, name, AT_REMOVEDIR) < 0 && errno != ENOENT)
        return error_errno(err, "remove %s", name);
    return 0;
}

int fs_remove_tree(int dir, const char *name, struct error *err)
{
    return remove_entry(dir, name, -1, 0, err);
}
