/* The database is put in place last, so a restore that was cut short can simply be run again. */
#include <fcntl.h>
#include <stdio.h>

#include "alcove/base/fs.h"
#include "alcove/base/id.h"
#include "alcove/base/text.h"
#include "alcove/base/trusted.h"
#include "alcove/service/daemon/archive_dir_lock.h"
#include "alcove/store/crypto/keyring.h"
#include "alcove/store/db/db.h"
#include "alcove/wire.h"
#include "root/backup/backup.h"
#include "root/backup/checksum.h"
#include "root/backup/dirs.h"
#include "root/state/folders.h"

#define MANIFEST_MAX ((size_t)1 << 30)
#define DRAFT DB_FILE ".new"

#define damaged(err, ...) error_set(err, ERROR_INVALID, "backup_damaged", __VA_ARGS__)

static int check_manifest(json_t *manifest, struct error *err)
{
    AUTO_JSON json_t *expected = json_incref(doc_get(manifest, "checksum"));
    char found[CHECKSUM_SIZE] = "";

    if (doc_int(manifest, "format") > BACKUP_FORMAT)
        return damaged(err, "the backup is from a newer version of Alcove; restore it with that");
    if (json_object_del(manifest, "checksum") == 0 && checksum_doc(manifest, found, err) < 0)
        return -1;
    if (!expected || !text_equal(found, json_string_value(expected)))
        return damaged(err, "the backup's " BACKUP_MANIFEST " is damaged");
    return 0;
}

static json_t *items_in(const json_t *manifest, enum dirs_folder folder)
{
    return json_object_get(doc_get(manifest, "items"), dirs_names[folder]);
}

/* Checks what `dir` has as `copy` against the manifest's item `name`. */
static int check_item(const json_t *manifest, enum dirs_folder folder, const char *name, int dir,
                      const char *copy, struct error *err)
{
    const json_t *expected = json_object_get(items_in(manifest, folder), name);
    char found[CHECKSUM_SIZE];

    if (checksum_item(dir, copy, found, err) < 0)
        return error_wrap(err, "the backup's %s", dirs_names[folder]);
    if (!text_equal(found, json_string_value(expected)))
        return damaged(err, "the backup's %s/%s is damaged: its checksum differs",
                       dirs_names[folder], name);
    return 0;
}

static int open_backup(struct dirs *backup, const char *path, json_t **manifest, struct error *err)
{
    AUTO_BUF struct buf text = BUF_INIT(MANIFEST_MAX);
    int top = backup->dir[DIRS_TOP] = trusted_open(path, 0, 0, err);

    /* The kernel will mount what is in it. */
    if (top < 0 || fs_check_owner(top, path, err) < 0)
        return -1;
    if (fs_read_file(top, BACKUP_MANIFEST, &text, err) < 0)
        return error_wrap(err, "%s is not a finished backup", path);
    *manifest = json_loadb(buf_text(&text), text.length, 0, NULL);
    return check_manifest(*manifest, err) < 0 ? -1 : dirs_open_backup(backup, false, err);
}

/* Gives the lock that keeps a daemon out. */
static int claim_state(struct dirs *state, const json_t *options, struct error *err)
{
    const char *path = doc_text(options, "state_dir");
    int top = state->dir[DIRS_TOP] = folders_open_state(path, true, err);
    AUTO_FD int lock = -1;

    if (top < 0)
        return -1;
    lock = folders_lock_state(top, path, err);
    if (lock < 0)
        return error_wrap(err, "stop the daemon first");
    if (folders_has_database(top))
        return error_set(err, ERROR_CONFLICT, "state_not_empty",
                         "%s has a database already; move the folder away, or choose another "
                         "--state-dir",
                         path);
    return dirs_open_state(state, options, true, err) < 0 ? -1 : TAKE_FD(lock);
}

static int give_to_server(int dir, const char *name, struct error *err)
{
    if (fchownat(dir, name, WIRE_SERVER_ID, WIRE_SERVER_ID, AT_SYMLINK_NOFOLLOW) < 0)
        return error_errno(err, "give %s to the user id %u", name, WIRE_SERVER_ID);
    return 0;
}

/* A key that is there is never replaced: it may be the only way to another database's secrets. */
static int restore_key(const struct dirs *backup, const struct dirs *state, const json_t *manifest,
                       struct error *err)
{
    AUTO_KEYRING struct keyring saved = {0}, present = {0};

    if (json_object_size(items_in(manifest, DIRS_KEYS)) &&
        check_item(manifest, DIRS_KEYS, KEYRING_FILE, backup->dir[DIRS_KEYS], KEYRING_FILE, err) <
            0)
        return -1;
    if (keyring_read(backup->dir[DIRS_KEYS], &saved, err) < 0 ||
        keyring_read(state->dir[DIRS_KEYS], &present, err) < 0)
        return -1;
    if (!saved.count && !present.count)
        puts("The backup has no master key. Put " KEYRING_FILE " back before the first start.");
    if (saved.count && !present.count)
        return keyring_write(state->dir[DIRS_KEYS], &saved, err);
    for (size_t i = 0; i < saved.count; i++)
        if (!keyring_find(&present, saved.keys[i].id))
            return error_set(err, ERROR_CONFLICT, "master_key_wrong",
                             "another " KEYRING_FILE " is in the folder for it; move it away");
    return 0;
}

/* The first start would sweep up what the backup's database does not name. */
static int claim_workspaces(const struct dirs *state, const json_t *manifest, const char *path,
                            struct error *err)
{
    AUTO(closedir) DIR *listing = fs_list(state->dir[DIRS_WORKSPACES], ".", err);

    if (!listing)
        return -1;
    for (const struct dirent *entry; (entry = fs_next(listing));)
        if (id_valid(entry->d_name) &&
            !json_object_get(items_in(manifest, DIRS_WORKSPACES), entry->d_name))
            return error_set(err, ERROR_CONFLICT, "state_not_empty",
                             "%s has workspaces that are not in the backup; move the folder away, "
                             "or choose another workspace_dir",
                             path);
    return archive_dir_lock_remove(state->dir[DIRS_WORKSPACES], path, err);
}

/* It is the copy that is checked, since that is what will be used. A good one is left alone. */
static int restore_item(const struct dirs *backup, const struct dirs *state,
                        enum dirs_folder folder, const char *id, const json_t *manifest,
                        struct error *err)
{
    if (folder == DIRS_WORKSPACES &&
        check_item(manifest, folder, id, state->dir[folder], id, err) == 0)
        return 0;
    if (dirs_copy(backup, state, folder, id, err) < 0)
        return error_wrap(err, "the backup's %s", dirs_names[folder]);
    return check_item(manifest, folder, id, state->dir[folder], id, err);
}

static int restore_folder(const struct dirs *backup, const struct dirs *state,
                          enum dirs_folder folder, const json_t *manifest, struct error *err)
{
    const bool is_servers = folder == DIRS_BLOBS || folder == DIRS_WORKSPACES;

    DOC_EACH_MEMBER (id, checksum, items_in(manifest, folder)) {
        if (!id_valid(id))
            return damaged(err, "the backup's " BACKUP_MANIFEST " is damaged");
        if (restore_item(backup, state, folder, id, manifest, err) < 0 ||
            (is_servers && give_to_server(state->dir[folder], id, err) < 0))
            return -1;
    }
    return is_servers ? give_to_server(state->dir[folder], ".", err) : 0;
}

static int restore_link_key(const struct dirs *backup, const struct dirs *state,
                            const json_t *manifest, struct error *err)
{
    const int data = state->dir[DIRS_DATA];

    if (!json_object_get(items_in(manifest, DIRS_DATA), BACKUP_LINK_KEY))
        return 0;
    if (dirs_copy(backup, state, DIRS_DATA, BACKUP_LINK_KEY, err) < 0 ||
        check_item(manifest, DIRS_DATA, BACKUP_LINK_KEY, data, BACKUP_LINK_KEY, err) < 0)
        return -1;
    return give_to_server(data, BACKUP_LINK_KEY, err);
}

static int restore_database(const struct dirs *backup, const struct dirs *state,
                            const json_t *manifest, struct error *err)
{
    const int data = state->dir[DIRS_DATA];
    AUTO_FD int saved = dirs_open_file(backup->dir[DIRS_DATA], DB_FILE, err);

    if (saved < 0 || dirs_copy_file(saved, data, DRAFT, err) < 0 ||
        check_item(manifest, DIRS_DATA, DB_FILE, data, DRAFT, err) < 0)
        return -1;
    /* SQLite would apply the log of a database that was there before. */
    if (fs_remove_tree(data, DB_FILE "-wal", err) < 0 ||
        fs_remove_tree(data, DB_FILE "-shm", err) < 0 || give_to_server(data, DRAFT, err) < 0 ||
        give_to_server(data, ".", err) < 0 || dirs_sync(state, err) < 0)
        return -1;
    if (renameat(data, DRAFT, data, DB_FILE) < 0 || fsync(data) < 0)
        return error_errno(err, "put the database in place");
    return 0;
}

int backup_restore(const json_t *options, const char *path, struct error *err)
{
    AUTO_DIRS struct dirs backup = DIRS_NONE, state = DIRS_NONE;
    const char *apart = doc_text(options, "workspace_dir");
    AUTO_JSON json_t *manifest = NULL;
    AUTO_FD int lock = -1;

    if (open_backup(&backup, path, &manifest, err) < 0)
        return -1;
    lock = claim_state(&state, options, err);
    if (lock < 0 || (apart && claim_workspaces(&state, manifest, apart, err) < 0) ||
        restore_key(&backup, &state, manifest, err) < 0)
        return -1;
    for (enum dirs_folder folder = 0; folder < DIRS_ITEM_FOLDERS; folder++)
        if (restore_folder(&backup, &state, folder, manifest, err) < 0)
            return -1;
    if (restore_link_key(&backup, &state, manifest, err) < 0 ||
        restore_database(&backup, &state, manifest, err) < 0)
        return -1;
    printf("Restored into %s. The keys that worked then work again.\n",
           doc_text(options, "state_dir"));
    return 0;
}
