/* The copy is made under another name, so a failure leaves both places as they were. */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "alcove/base/fs.h"
#include "alcove/base/id.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "guest/fs_helper/fs_helper.h"

static int copy_tree(const char *from, const char *to);

static int copy_file(const char *from, const char *to)
{
    AUTO_FD int source = open(from, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    AUTO_FD int copy = open(to, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);

    if (source < 0 || copy < 0)
        return -1;
    return content_is_stored(source) ? content_copy(source, copy) : (errno = EPERM, -1);
}

static int copy_folder(const char *from, const char *to)
{
    AUTO(closedir) DIR *listing = opendir(from);

    if (!listing || mkdir(to, S_IRWXU) < 0)
        return -1;
    for (const struct dirent *entry; (entry = fs_next(listing));) {
        AUTO_FREE char *source = tree_join(from, entry->d_name),
                       *copy = tree_join(to, entry->d_name);

        if (copy_tree(source, copy) < 0)
            return -1;
    }
    return 0;
}

static int copy_link(const char *from, const char *to)
{
    AUTO_FREE char *target = mem_zero(PATH_MAX, 1);

    return readlink(from, target, PATH_MAX - 1) < 0 ? -1 : symlink(target, to);
}

static int copy_content(const char *from, const char *to, mode_t mode)
{
    if (S_ISREG(mode))
        return copy_file(from, to);
    if (S_ISDIR(mode))
        return copy_folder(from, to);
    return S_ISLNK(mode) ? copy_link(from, to) : mknod(to, mode, 0);
}

static int copy_metadata(const char *from, const char *to)
{
    static char names[XATTR_LIST_MAX], value[XATTR_SIZE_MAX];
    ssize_t length = llistxattr(from, names, sizeof(names)), got;

    for (const char *name = names; name - names < length; name += strlen(name) + 1)
        if (text_starts(name, "user.") &&
            (got = lgetxattr(from, name, value, sizeof(value))) >= 0 &&
            lsetxattr(to, name, value, (size_t)got, 0) < 0 && errno != EOPNOTSUPP)
            return -1;
    return 0;
}

static int copy_tree(const char *from, const char *to)
{
    struct stat info;

    if (lstat(from, &info) < 0 || copy_content(from, to, info.st_mode) < 0 ||
        copy_metadata(from, to) < 0 || lchown(to, info.st_uid, info.st_gid) < 0 ||
        (!S_ISLNK(info.st_mode) && chmod(to, info.st_mode & ALLPERMS) < 0))
        return -1;
    return utimensat(AT_FDCWD, to, (struct timespec[]){info.st_atim, info.st_mtim},
                     AT_SYMLINK_NOFOLLOW);
}

int move_xdev(const char *from, const char *to)
{
    AUTO_FREE char *draft = NULL, *inside = tree_join(from, "");
    char id[ID_SIZE];
    int cause;

    if (text_starts(to, inside))
        return errno = EINVAL, -1;
    id_new(id);
    draft = mem_printf("%.*s.alcove-%s", (int)(text_last_part(to) - to), to, id);
    if (copy_tree(from, draft) == 0 && rename(draft, to) == 0)
        return tree_erase(from);
    cause = errno;
    tree_erase(draft);
    return errno = cause, -1;
}
