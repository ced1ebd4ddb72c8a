/*
 * The tree is hostile. Each call takes one name in a folder that is already open, and follows no
 * link. Only folders, files, symbolic links and whiteouts are made; a hard link becomes a copy.
 */
#include "root/disk/tree_copy.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "alcove/base/fs.h"
#include "alcove/wire.h"
#include "root/disk/blocks.h"

#define MAX_DEPTH 64
#define ENTRY_BYTES 4096 /* what any entry counts for, so that their number is bounded too */
/* A small tree is synced entry by entry, so that it need not wait for all else on the volume. */
#define MAX_SYNCED_SINGLY 128

const char *const tree_copy_overlay_marks[2] = {"trusted.overlay.opaque",
                                                "trusted.overlay.redirect"};

struct copy {
    const struct tree_copy_rules *rules;
    uint64_t bytes;
    size_t made;
    int unsynced[MAX_SYNCED_SINGLY];
};

struct entry_name {
    int dir;
    const char *name;
};

static int copy_entry(struct copy *copy, struct entry_name from, struct entry_name to, int depth,
                      struct error *err);

/* Takes the descriptor. */
static void sync_later(struct copy *copy, int fd)
{
    if (copy->made < MAX_SYNCED_SINGLY) {
        sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE); /* only a head start */
        copy->unsynced[copy->made] = fd;
    } else {
        close(fd);
    }
    copy->made++;
}

static int copy_file(struct copy *copy, struct entry_name from, struct entry_name to, off_t size,
                     struct error *err)
{
    AUTO_FD int in = openat(from.dir, from.name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    AUTO_FD int out = openat(to.dir, to.name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

    if (in < 0 || out < 0 || blocks_copy_file(in, out, size) < 0)
        return error_errno(err, "copy %s", from.name);
    sync_later(copy, TAKE_FD(out));
    return 0;
}

static int copy_marks(int in, int out, struct error *err)
{
    char value[PATH_MAX];

    for (size_t i = 0; i < COUNT_OF(tree_copy_overlay_marks); i++) {
        ssize_t length = fgetxattr(in, tree_copy_overlay_marks[i], value, sizeof(value));

        if (length < 0 ? errno != ENODATA
                       : fsetxattr(out, tree_copy_overlay_marks[i], value, (size_t)length, 0) < 0)
            return error_errno(err, "copy %s", tree_copy_overlay_marks[i]);
    }
    return 0;
}

static int copy_folder(struct copy *copy, struct entry_name from, struct entry_name to, int depth,
                       struct error *err)
{
    AUTO(closedir) DIR *in = fs_list(from.dir, from.name, err);
    AUTO_FD int out = in ? fs_make_dir(to.dir, to.name, 0700, err) : -1;

    if (out < 0 || (copy->rules->overlay && copy_marks(dirfd(in), out, err) < 0))
        return -1;
    for (struct dirent *entry; errno = 0, (entry = fs_next(in));)
        if (copy_entry(copy, (struct entry_name){dirfd(in), entry->d_name},
                       (struct entry_name){out, entry->d_name}, depth + 1, err) < 0)
            return -1;
    if (errno)
        return error_errno(err, "list %s", from.name);
    sync_later(copy, TAKE_FD(out));
    return 0;
}

static int copy_link(struct entry_name from, struct entry_name to, struct error *err)
{
    char target[PATH_MAX + 1] = "";

    if (readlinkat(from.dir, from.name, target, PATH_MAX) < 0 ||
        symlinkat(target, to.dir, to.name) < 0)
        return error_errno(err, "copy the link %s", from.name);
    return 0;
}

static int make_whiteout(struct entry_name to, struct error *err)
{
    return mknodat(to.dir, to.name, S_IFCHR, 0) < 0 ? error_errno(err, "hide %s", to.name) : 0;
}

static uid_t stored_id(const struct tree_copy_rules *rules, uid_t id)
{
    return rules->overlay && id - rules->root_id < WIRE_RANGE_SIZE ? id - rules->root_id : 0;
}

/* Of what was made here just now. The times matter to Python's byte code. */
static int copy_status(const struct tree_copy_rules *rules, const struct stat *found,
                       struct entry_name to, struct error *err)
{
    mode_t plain = S_ISDIR(found->st_mode) || found->st_mode & 0111 ? 0755 : 0644;
    const struct timespec times[] = {found->st_mtim, found->st_mtim};

    if (fchownat(to.dir, to.name, stored_id(rules, found->st_uid), stored_id(rules, found->st_gid),
                 AT_SYMLINK_NOFOLLOW) < 0 ||
        (!S_ISLNK(found->st_mode) &&
         fchmodat(to.dir, to.name, rules->overlay ? found->st_mode & 07777 : plain, 0) < 0) ||
        utimensat(to.dir, to.name, times, AT_SYMLINK_NOFOLLOW) < 0)
        return error_errno(err, "set the owner and mode of %s", to.name);
    return 0;
}

static int count_entry(struct copy *copy, const struct stat *found, int depth, struct error *err)
{
    copy->bytes += ENTRY_BYTES + (S_ISREG(found->st_mode) ? (uint64_t)found->st_size : 0);
    if (copy->bytes > copy->rules->most_bytes)
        return error_set(err, ERROR_TOO_LARGE, "too_large", "its files have more than %u MB",
                         (unsigned)(copy->rules->most_bytes >> 20));
    if (depth > MAX_DEPTH)
        return error_set(err, ERROR_TOO_LARGE, "too_large", "its folders are more than %d deep",
                         MAX_DEPTH);
    return 0;
}

static int copy_entry(struct copy *copy, struct entry_name from, struct entry_name to, int depth,
                      struct error *err)
{
    struct stat found;
    int result;

    if (fstatat(from.dir, from.name, &found, AT_SYMLINK_NOFOLLOW) < 0)
        return error_errno(err, "examine %s", from.name);
    if (count_entry(copy, &found, depth, err) < 0)
        return -1;
    if (S_ISDIR(found.st_mode) || depth == 0)
        result = copy_folder(copy, from, to, depth, err);
    else if (S_ISREG(found.st_mode))
        result = copy_file(copy, from, to, found.st_size, err);
    else if (S_ISLNK(found.st_mode))
        result = copy_link(from, to, err);
    else if (S_ISCHR(found.st_mode) && found.st_rdev == 0 && copy->rules->overlay)
        result = make_whiteout(to, err);
    else
        return 0;
    return result < 0 ? -1 : copy_status(copy->rules, &found, to, err);
}

int tree_copy(int from, const char *name, int to, const char *new_name,
              const struct tree_copy_rules *rules, uint64_t *bytes, struct error *err)
{
    struct copy copy = {.rules = rules};
    int result = copy_entry(&copy, (struct entry_name){from, name},
                            (struct entry_name){to, new_name}, 0, err);
    bool singly = copy.made <= MAX_SYNCED_SINGLY;

    for (size_t i = 0; i < copy.made && i < MAX_SYNCED_SINGLY; i++) {
        if (result == 0 && singly && fsync(copy.unsynced[i]) < 0)
            result = error_errno(err, "save a file");
        close(copy.unsynced[i]);
    }
    if (result == 0 && (singly ? fsync(to) : syncfs(to)) < 0)
        return error_errno(err, "save the files");
    *bytes = copy.bytes;
    return result;
}
