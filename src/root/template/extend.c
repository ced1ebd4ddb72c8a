/* Whiteouts, `opaque` and `redirect` are as the kernel's filesystems/overlayfs.rst has them. */
#include "root/template/extend.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "alcove/base/fs.h"
#include "root/template/rootfs.h"

struct merge {
    int parent;
    int64_t added_bytes;
};

static int copy_folder(int upper, const char *name, const struct stat *like)
{
    if (mkdirat(upper, name, 0700) < 0 ||
        fchownat(upper, name, like->st_uid, like->st_gid, AT_SYMLINK_NOFOLLOW) < 0 ||
        fchmodat(upper, name, like->st_mode & ALLPERMS, 0) < 0)
        return -1;
    return utimensat(upper, name, (struct timespec[]){like->st_atim, like->st_mtim}, 0);
}

/* A name that `upper` has, as a whiteout too, hides the one in `lower`. */
static int add_missing(int upper, int lower, struct error *err)
{
    AUTO(closedir) DIR *listing = fs_list(lower, ".", err);
    struct stat found;

    for (struct dirent *entry; listing && (entry = fs_next(listing));) {
        const char *name = entry->d_name;

        if (fstatat(lower, name, &found, AT_SYMLINK_NOFOLLOW) < 0 ||
            ((S_ISDIR(found.st_mode) ? copy_folder(upper, name, &found)
                                     : linkat(lower, name, upper, name, 0)) < 0 &&
             errno != EEXIST))
            return error_errno(err, "take %s from the template that is extended", name);
    }
    return listing ? 0 : -1;
}

/* Sets `below` to the parent's folder that shows through this one, if any does. */
static int find_below(const struct merge *merge, int folder, int lower, const char *name,
                      int *below, struct error *err)
{
    char opaque = 0, renamed_from[PATH_MAX] = "";

    if (fgetxattr(folder, "trusted.overlay.opaque", &opaque, 1) == 1 && opaque == 'y')
        return 0;
    if (fgetxattr(folder, "trusted.overlay.redirect", renamed_from, PATH_MAX - 1) > 0)
        name = renamed_from;
    if (*name == '/')
        lower = merge->parent;
    if (lower < 0)
        return 0;
    *below = fs_openat2(lower, name, O_DIRECTORY, RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS);
    if (*below < 0 && errno != ENOENT && errno != ENOTDIR && errno != ELOOP)
        return error_errno(err, "open %s in the template that is extended", name);
    return 0;
}

static bool is_shared(int lower, const char *name, const struct stat *file)
{
    struct stat theirs;

    return lower >= 0 && fstatat(lower, name, &theirs, AT_SYMLINK_NOFOLLOW) == 0 &&
           theirs.st_ino == file->st_ino;
}

static int merge_folder(struct merge *merge, int upper, int lower, int depth, struct error *err);

static int merge_entry(struct merge *merge, int upper, int lower, const char *name, int depth,
                       struct error *err)
{
    AUTO_FD int folder = -1, below = -1;
    struct stat found;

    if (fstatat(upper, name, &found, AT_SYMLINK_NOFOLLOW) < 0)
        return error_errno(err, "inspect %s", name);
    if (S_ISCHR(found.st_mode))
        return fs_remove_tree(upper, name, err);
    if (!is_shared(lower, name, &found))
        merge->added_bytes += rootfs_size_of(&found);
    if (!S_ISDIR(found.st_mode))
        return 0;
    if ((folder = fs_open_dir(upper, name, err)) < 0 ||
        find_below(merge, folder, lower, name, &below, err) < 0)
        return -1;
    return merge_folder(merge, folder, below, depth + 1, err);
}

/* The folder keeps its time, by which fontconfig judges its cache. `lower` may be -1. */
static int merge_folder(struct merge *merge, int upper, int lower, int depth, struct error *err)
{
    AUTO(closedir) DIR *listing = NULL;
    struct stat before;

    if (fstat(upper, &before) < 0)
        return error_errno(err, "inspect a folder");
    if (rootfs_check_depth(depth, err) < 0 || (lower >= 0 && add_missing(upper, lower, err) < 0) ||
        !(listing = fs_list(upper, ".", err)))
        return -1;
    for (struct dirent *entry; (entry = fs_next(listing));)
        if (merge_entry(merge, upper, lower, entry->d_name, depth, err) < 0)
            return -1;
    if (futimens(upper, (struct timespec[]){before.st_atim, before.st_mtim}) < 0)
        return error_errno(err, "set a folder's time");
    return 0;
}

int extend_with_parent(int upper, int parent, int64_t *added_bytes, struct error *err)
{
    struct merge merge = {.parent = parent};

    if (merge_folder(&merge, upper, parent, 0, err) < 0)
        return -1;
    *added_bytes = merge.added_bytes;
    return 0;
}
