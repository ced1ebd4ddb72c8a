#include "root/state/folders.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "alcove/base/fs.h"
#include "alcove/base/id.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/base/trusted.h"
#include "alcove/service/daemon/archive_dir_lock.h"
#include "alcove/store/crypto/keyring.h"
#include "alcove/wire.h"

/* Those with these names are root's while a restore has not finished. */
static bool is_data(const char *name, bool is_servers_file)
{
    return is_servers_file || text_starts(name, DB_FILE) || text_equal(name, "link.key") ||
           text_equal(name, "blobs") || text_equal(name, "workspaces");
}

/* Other programs name their files by 32 digits too, and the daemon would sweep those up. */
static bool is_workspace(const char *name, bool is_servers_file)
{
    return is_servers_file && (id_valid(name) || text_equal(name, ARCHIVE_DIR_LOCK_MARK));
}

static bool is_key(const char *name, bool is_servers_file)
{
    (void)is_servers_file;
    return text_starts(name, KEYRING_FILE);
}

static const struct folder {
    const char *name, *in_state, *setting, *purpose;
    bool (*belongs)(const char *name, bool is_servers_file);
} folders[] = {
    [FOLDERS_DATA] = {"data", "data", NULL, "state_dir", is_data},
    [FOLDERS_WORKSPACES] = {"workspaces", "data/workspaces", "workspace_dir", "workspace_dir",
                            is_workspace},
    [FOLDERS_KEYS] = {"keys", "keys", "master_key_dir", "the master key", is_key},
};

static const char *configured(const json_t *options, enum folders_kind kind)
{
    return folders[kind].setting ? doc_text(options, folders[kind].setting) : NULL;
}

char *folders_path(const json_t *options, enum folders_kind kind)
{
    const char *path = configured(options, kind);

    return path ? mem_strdup(path)
                : mem_printf("%s/%s", doc_text(options, "state_dir"), folders[kind].in_state);
}

static int open_root_owned(const char *path, mode_t mode, uid_t also, const char *setting,
                           struct error *err)
{
    AUTO_FD int dir = trusted_open(path, mode, also, err);

    if (dir < 0 || trusted_check_folder(dir, path, err) < 0)
        return error_wrap(err, "%s", setting);
    return TAKE_FD(dir);
}

int folders_open_state(const char *path, bool make, struct error *err)
{
    return open_root_owned(path, make ? 0700 : 0, WIRE_SERVER_ID, "state_dir", err);
}

int folders_open_templates(const json_t *options, bool make, struct error *err)
{
    return open_root_owned(doc_text(options, "template_dir"), make ? 0755 : 0, 0, "template_dir",
                           err);
}

static bool is_servers(int dir, const char *name)
{
    struct stat info;

    return fstatat(dir, name, &info, AT_SYMLINK_NOFOLLOW) == 0 && info.st_uid == WIRE_SERVER_ID;
}

static int check_contents(int dir, enum folders_kind kind, enum folders_use use, const char *path,
                          struct error *err)
{
    AUTO(closedir) DIR *listing = fs_list(dir, ".", err);
    bool by_backup = use == FOLDERS_RESTORE && kind == FOLDERS_WORKSPACES;

    if (!listing)
        return -1;
    for (const struct dirent *entry; (entry = fs_next(listing));)
        if (!text_equal(entry->d_name, "lost+found") &&
            !folders[kind].belongs(entry->d_name, by_backup || is_servers(dir, entry->d_name)))
            return error_set(err, ERROR_CONFLICT, "unsafe_folder",
                             "%s holds %s, which is not Alcove's; %s needs a folder of its own",
                             path, entry->d_name, folders[kind].purpose);
    return 0;
}

/* What has been the serving user's gives nothing away, but the key is kept apart from all else. */
static int check(int dir, enum folders_kind kind, enum folders_use use, const char *path,
                 struct error *err)
{
    bool is_given = is_servers(dir, ".");

    if (!is_given && trusted_check_folder(dir, path, err) < 0)
        return -1;
    if (use == FOLDERS_READ || (is_given && kind != FOLDERS_KEYS))
        return 0;
    return check_contents(dir, kind, use, path, err);
}

int folders_open(const json_t *options, enum folders_kind kind, int parent, enum folders_use use,
                 struct error *err)
{
    const mode_t mode = use == FOLDERS_SERVE || use == FOLDERS_RESTORE ? 0700 : 0;
    AUTO_FREE char *path = folders_path(options, kind);
    AUTO_FD int dir = -1;

    if (configured(options, kind))
        dir = trusted_open(path, mode, WIRE_SERVER_ID, err);
    else if (mode)
        dir = fs_make_dir(parent, folders[kind].name, mode, err);
    else
        dir = fs_open_dir(parent, folders[kind].name, err);
    if (dir < 0 || check(dir, kind, use, path, err) < 0)
        return error_wrap(err, "%s",
                          configured(options, kind) ? folders[kind].setting : "state_dir");
    if (use == FOLDERS_SERVE &&
        (fchown(dir, WIRE_SERVER_ID, WIRE_SERVER_ID) < 0 || fchmod(dir, 0700) < 0))
        return error_errno(err, "give %s to the user id %u", path, WIRE_SERVER_ID);
    return TAKE_FD(dir);
}

/* Whether it is there and good, or would be made. */
static bool passes(int dir, const struct error *err)
{
    return dir >= 0 || err->errnum == ENOENT;
}

static bool would_open(const json_t *options, enum folders_kind kind, int parent, int *dir,
                       struct error *err)
{
    if (parent < 0 && !configured(options, kind))
        return true;
    *dir = folders_open(options, kind, parent, FOLDERS_CHECK, err);
    return passes(*dir, err);
}

int folders_check(const json_t *options, struct error *err)
{
    AUTO_FD int state = folders_open_state(doc_text(options, "state_dir"), false, err);
    AUTO_FD int data = -1, workspaces = -1, keys = -1, templates = -1;

    if (!passes(state, err) || !would_open(options, FOLDERS_DATA, state, &data, err) ||
        !would_open(options, FOLDERS_WORKSPACES, data, &workspaces, err) ||
        !would_open(options, FOLDERS_KEYS, state, &keys, err))
        return -1;
    templates = folders_open_templates(options, false, err);
    return passes(templates, err) ? 0 : -1;
}

int folders_open_used_state(const char *path, struct error *err)
{
    AUTO_FD int dir = folders_open_state(path, false, err);

    if (dir < 0 && err->errnum != ENOENT)
        return -1;
    if (!folders_has_database(dir))
        return error_set(err, ERROR_NOT_FOUND, "no_database",
                         "there is no database in %s; name the daemon's state directory with "
                         "--state-dir or --config",
                         path);
    return TAKE_FD(dir);
}

bool folders_has_database(int state_dir)
{
    return faccessat(state_dir, "data/" DB_FILE, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

int folders_lock_state(int state_dir, const char *path, struct error *err)
{
    AUTO_FD int lock = openat(state_dir, "lock", O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);

    if (lock < 0 || flock(lock, LOCK_EX | LOCK_NB) < 0)
        return error_errno(err, "lock %s", path);
    return TAKE_FD(lock);
}
