#include "root/template/rootfs.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "alcove/base/fs.h"
#include "alcove/base/log.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"

#define MAX_DEPTH 256
#define ID_COUNT 65536
#define NOBODY 65534

#define not_a_root(err, ...) error_set(err, ERROR_INVALID, "not_a_root_file_system", __VA_ARGS__)

/* Made afresh: a sandbox mounts something on each. */
static const struct {
    const char *name;
    mode_t mode;
} mount_points[] = {
    {"proc", 0755},      {"sys", 0755},     {"dev", 0755},
    {"workspace", 0755}, {".alcove", 0755}, {"tmp", 01777},
};

static const struct {
    const char *name;
    const char *contents;
} etc_files[] = {
    {"hosts", "127.0.0.1 localhost " ROOTFS_HOST_NAME "\n::1 localhost ip6-localhost\n"},
    {"hostname", ROOTFS_HOST_NAME "\n"},
    {"resolv.conf", "nameserver 127.0.0.53\n"},
};

struct totals {
    int64_t size_bytes;
    int64_t reowned;
};

/* Resolves links as they will be resolved inside a sandbox. */
static bool is_file(int root, const char *path)
{
    AUTO_FD int fd = -1;
    struct stat status;

    /* A rename or mount anywhere on the host makes the kernel give up on a path with "..". */
    for (int tries = 0; tries < 100; tries++)
        if ((fd = fs_openat2(root, path, O_PATH, RESOLVE_IN_ROOT)) >= 0 || errno != EAGAIN)
            break;
    return fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode);
}

static int check_is_root(int root, struct error *err)
{
    if (is_file(root, "bin/sh"))
        return 0;
    if (is_file(root, "manifest.json") || is_file(root, "oci-layout"))
        return not_a_root(err, "this is an image in layers, as `docker save` writes, and no root "
                               "file system: use `docker export $(docker create IMAGE)`");
    return not_a_root(err, "this is no root file system: it has no /bin/sh. (The tree must be at "
                           "the top, as from `tar -C FOLDER -c .`)");
}

/* Keeps a real directory, and puts one in the place of anything else. Gives a descriptor. */
static int real_directory(int root, const char *name, mode_t mode, struct error *err)
{
    AUTO_FD int fd = -1;

    if (unlinkat(root, name, 0) < 0 && errno != ENOENT && errno != EISDIR)
        return error_errno(err, "remove /%s", name);
    fd = fs_make_dir(root, name, mode, err);
    if (fd < 0)
        return -1;
    if (fchown(fd, 0, 0) < 0 || fchmod(fd, mode) < 0)
        return error_errno(err, "set the mode of /%s", name);
    return TAKE_FD(fd);
}

static int make_directories(int root, struct error *err)
{
    AUTO_FD int home = -1;

    if (fchown(root, 0, 0) < 0 || fchmod(root, 0755) < 0)
        return error_errno(err, "set the mode of /");
    if (unlinkat(root, "workspace", AT_REMOVEDIR) < 0 && errno == ENOTEMPTY)
        log_warn("the files in /workspace are left out: each sandbox has its own");
    for (size_t i = 0; i < COUNT_OF(mount_points); i++) {
        AUTO_FD int fd = -1;

        if (fs_remove_tree(root, mount_points[i].name, err) < 0)
            return -1;
        fd = real_directory(root, mount_points[i].name, mount_points[i].mode, err);
        if (fd < 0)
            return -1;
    }
    home = real_directory(root, "root", 0700, err);
    return home < 0 ? -1 : 0;
}

static int write_etc(int root, struct error *err)
{
    AUTO_FD int etc = fs_make_dir(root, "etc", 0755, err);

    if (etc < 0 && (err->errnum == ENOTDIR || err->errnum == ELOOP))
        return not_a_root(err, "/etc is a link or a file, and must be a directory");
    if (etc < 0)
        return -1;
    for (size_t i = 0; i < COUNT_OF(etc_files); i++) {
        const char *name = etc_files[i].name, *contents = etc_files[i].contents;

        if (fs_remove_tree(etc, name, err) < 0 ||
            fs_create(etc, name, 0644, contents, strlen(contents), err) < 0)
            return -1;
    }
    return 0;
}

/* overlayfs would read these as its own instructions. */
static int strip_attributes(int dir, const char *name, struct error *err)
{
    AUTO_FREE char *path = mem_printf("/proc/self/fd/%d/%s", dir, name);
    char list[XATTR_LIST_MAX];
    ssize_t length = llistxattr(path, list, sizeof(list));

    if (length < 0 && errno != ENOTSUP)
        return error_errno(err, "list a file's attributes");
    for (ssize_t at = 0; at < length; at += (ssize_t)strlen(list + at) + 1)
        if ((text_starts(list + at, "trusted.") || text_starts(list + at, "user.overlay.")) &&
            lremovexattr(path, list + at) < 0)
            return error_errno(err, "remove a file's attribute");
    return 0;
}

/* A sandbox has no such ids. The kernel clears the file's set-id bits with the change. */
static int reown(int dir, const char *name, const struct stat *status, struct error *err)
{
    if (fchownat(dir, name, status->st_uid < ID_COUNT ? status->st_uid : NOBODY,
                 status->st_gid < ID_COUNT ? status->st_gid : NOBODY, AT_SYMLINK_NOFOLLOW) < 0)
        return error_errno(err, "change a file's owner");
    return 0;
}

int64_t rootfs_size_of(const struct stat *status)
{
    return status->st_blocks * S_BLKSIZE /
           (S_ISDIR(status->st_mode) ? 1 : (int64_t)status->st_nlink);
}

int rootfs_check_depth(int depth, struct error *err)
{
    if (depth > MAX_DEPTH)
        return not_a_root(err, "its folders are nested more than %d deep", MAX_DEPTH);
    return 0;
}

static int visit(int dir, const char *name, int depth, struct totals *totals, struct error *err)
{
    AUTO(closedir) DIR *listing = NULL;
    struct stat status;

    if (rootfs_check_depth(depth, err) < 0)
        return -1;
    if (fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return error_errno(err, "inspect a file");
    if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode) && !S_ISLNK(status.st_mode))
        return fs_remove_tree(dir, name, err);
    if (strip_attributes(dir, name, err) < 0)
        return -1;
    if (status.st_uid >= ID_COUNT || status.st_gid >= ID_COUNT) {
        totals->reowned++;
        if (reown(dir, name, &status, err) < 0)
            return -1;
    }
    totals->size_bytes += rootfs_size_of(&status);
    if (!S_ISDIR(status.st_mode))
        return 0;
    listing = fs_list(dir, name, err);
    if (!listing)
        return -1;
    for (struct dirent *entry; (entry = fs_next(listing));)
        if (visit(dirfd(listing), entry->d_name, depth + 1, totals, err) < 0)
            return -1;
    return 0;
}

int rootfs_normalise(int root, int64_t *size_bytes, struct error *err)
{
    struct totals totals = {0};

    if (make_directories(root, err) < 0 || check_is_root(root, err) < 0 ||
        write_etc(root, err) < 0 || visit(root, ".", 0, &totals, err) < 0)
        return -1;
    if (totals.reowned)
        log_warn("files whose owner or group was above %d now have %d instead: %lld", ID_COUNT - 1,
                 NOBODY, (long long)totals.reowned);
    *size_bytes = totals.size_bytes;
    return 0;
}
