#include "root/backup/dirs.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "alcove/base/fs.h"
#include "root/disk/blocks.h"
#include "root/disk/series.h"
#include "root/disk/tree_copy.h"
#include "root/state/folders.h"

const char *const dirs_names[DIRS_TOP] = {
    [DIRS_BLOBS] = "blobs",   [DIRS_WORKSPACES] = "workspaces",
    [DIRS_LAYERS] = "layers", [DIRS_DISKS] = "disks",
    [DIRS_DATA] = "data",     [DIRS_KEYS] = "keys",
};

static int open_in(struct dirs *dirs, enum dirs_folder folder, enum dirs_folder parent, bool make,
                   struct error *err)
{
    const char *name = dirs_names[folder];

    dirs->dir[folder] = make ? fs_make_dir(dirs->dir[parent], name, 0700, err)
                             : fs_open_dir(dirs->dir[parent], name, err);
    return dirs->dir[folder];
}

int dirs_open_state(struct dirs *state, const json_t *options, bool make, struct error *err)
{
    const enum folders_use use = make ? FOLDERS_RESTORE : FOLDERS_READ;
    int *dir = state->dir;

    if ((dir[DIRS_DATA] = folders_open(options, FOLDERS_DATA, dir[DIRS_TOP], use, err)) < 0 ||
        open_in(state, DIRS_LAYERS, DIRS_TOP, make, err) < 0 ||
        open_in(state, DIRS_DISKS, DIRS_TOP, make, err) < 0 ||
        open_in(state, DIRS_BLOBS, DIRS_DATA, make, err) < 0)
        return -1;
    dir[DIRS_WORKSPACES] = folders_open(options, FOLDERS_WORKSPACES, dir[DIRS_DATA], use, err);
    if (dir[DIRS_WORKSPACES] < 0)
        return -1;
    dir[DIRS_KEYS] = folders_open(options, FOLDERS_KEYS, dir[DIRS_TOP], use, err);
    return dir[DIRS_KEYS] < 0 ? -1 : 0;
}

int dirs_open_backup(struct dirs *backup, bool make, struct error *err)
{
    for (enum dirs_folder folder = 0; folder < DIRS_TOP; folder++)
        if (open_in(backup, folder, DIRS_TOP, make, err) < 0)
            return -1;
    return 0;
}

void dirs_close(struct dirs *dirs)
{
    for (size_t i = 0; i < DIRS_COUNT; i++)
        scope_close(&dirs->dir[i]);
}

int dirs_open_file(int dir, const char *name, struct error *err)
{
    AUTO_FD int file = openat(dir, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct stat info, folder;

    if (file < 0 || fstat(file, &info) < 0 || fstat(dir, &folder) < 0)
        return error_errno(err, "open %s", name);
    /* Or the serving user could have root copy a file for it that it may not read. */
    if (folder.st_uid != 0 && info.st_uid != folder.st_uid && info.st_nlink > 1)
        return error_internal(err, "%s is a link to another user's file", name);
    return S_ISREG(info.st_mode) ? TAKE_FD(file) : error_internal(err, "%s is no plain file", name);
}

int dirs_copy_file(int file, int to_dir, const char *name, struct error *err)
{
    AUTO_FD int copy = -1;
    struct stat info;

    if (fs_remove_tree(to_dir, name, err) < 0)
        return -1;
    copy = openat(to_dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    /* The sticky bit marks a disk that needs repair. */
    if (copy < 0 || fstat(file, &info) < 0 || blocks_copy_file(file, copy, info.st_size) < 0 ||
        fchmod(copy, 0600 | (info.st_mode & S_ISVTX)) < 0)
        return error_errno(err, "copy %s", name);
    return 0;
}

/* Owners, modes and the overlay's marks stay as they are. */
static int copy_layer(int from, int to, const char *id, struct error *err)
{
    const struct tree_copy_rules rules = {.overlay = true, .most_bytes = UINT64_MAX};
    AUTO(closedir) DIR *parts = fs_list(from, id, err);
    AUTO_FD int copy = -1;

    if (!parts || fs_remove_tree(to, id, err) < 0 || (copy = fs_make_dir(to, id, 0700, err)) < 0)
        return -1;
    for (const struct dirent *part; (part = fs_next(parts));) {
        uint64_t bytes = 0;

        if (tree_copy(dirfd(parts), part->d_name, copy, part->d_name, &rules, &bytes, err) < 0)
            return error_wrap(err, "the layer %s", id);
    }
    return 0;
}

static int copy_named(int from, int to, const char *name, struct error *err)
{
    AUTO_FD int file = dirs_open_file(from, name, err);

    return file < 0 ? -1 : dirs_copy_file(file, to, name, err);
}

/* A snapshot that is there both before and after the blocks are copied has all of its own. */
static int copy_series(int from, int to, const char *name, struct error *err)
{
    AUTO(closedir) DIR *maps = fs_list(from, name, err), *copies = NULL;

    if (!maps || fs_remove_tree(to, name, err) < 0)
        return -1;
    if (mkdirat(to, name, 0755) < 0 || fchmodat(to, name, 0755, 0) < 0)
        return error_errno(err, "make %s", name);
    if (!(copies = fs_list(to, name, err)))
        return -1;
    for (const struct dirent *map; (map = fs_next(maps));)
        if (id_valid(map->d_name) && copy_named(dirfd(maps), dirfd(copies), map->d_name, err) < 0 &&
            err->errnum != ENOENT)
            return -1;
    if (copy_named(dirfd(maps), dirfd(copies), SERIES_BLOCKS, err) < 0)
        return -1;
    rewinddir(copies);
    for (const struct dirent *map; (map = fs_next(copies));)
        if (faccessat(dirfd(maps), map->d_name, F_OK, 0) < 0 &&
            fs_remove_tree(dirfd(copies), map->d_name, err) < 0)
            return -1;
    return 0;
}

int dirs_copy(const struct dirs *from, const struct dirs *to, enum dirs_folder folder,
              const char *name, struct error *err)
{
    if (folder == DIRS_LAYERS)
        return copy_layer(from->dir[folder], to->dir[folder], name, err);
    if (folder == DIRS_DISKS && wire_is_series(name))
        return copy_series(from->dir[folder], to->dir[folder], name, err);
    return copy_named(from->dir[folder], to->dir[folder], name, err);
}

int dirs_sync(const struct dirs *dirs, struct error *err)
{
    for (size_t i = 0; i < DIRS_COUNT; i++)
        if (syncfs(dirs->dir[i]) < 0)
            return error_errno(err, "save the copies");
    return 0;
}
