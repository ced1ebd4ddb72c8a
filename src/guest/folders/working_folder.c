#include "guest/folders/working_folder.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "alcove/base/fs.h"

static bool is_same_file(int dir, const char *path, const struct stat *other)
{
    struct stat found;

    return fstatat(dir, path, &found, 0) == 0 && found.st_dev == other->st_dev &&
           found.st_ino == other->st_ino;
}

/* Not one that is ending, which has closed its files, nor one of this program's own children. */
bool working_folder_is_in_use(int dir)
{
    AUTO(closedir) DIR *proc = fs_list(AT_FDCWD, "/proc", &(struct error){0});
    struct stat folder, self, output;

    if (!proc || fstat(dir, &folder) < 0 || stat("/proc/self/exe", &self) < 0)
        return false;
    for (const struct dirent *item; (item = fs_next(proc));) {
        AUTO_FD int process = strtol(item->d_name, NULL, 10) > 0
                                  ? openat(dirfd(proc), item->d_name, O_PATH | O_CLOEXEC)
                                  : -1;

        if (process >= 0 && is_same_file(process, "cwd", &folder) &&
            !is_same_file(process, "exe", &self) &&
            fstatat(process, "fd/1", &output, AT_SYMLINK_NOFOLLOW) == 0)
            return true;
    }
    return false;
}
