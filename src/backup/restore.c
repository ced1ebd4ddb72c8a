/* The database is put in place last, so a restore that was cut short can simply be run again. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>

#include "alcove/backup/backup.h"
#include "alcove/backup/place.h"
#include "alcove/base/fs.h"
#include "alcove/base/id.h"
#include "alcove/service/account.h"
#include "alcove/store/db.h"
#include "alcove/store/keyring.h"

#define MANIFEST_MAX ((size_t)1 << 30)
#define DRAFT DB_FILE ".new"

#define damaged(err, ...) error_set(err, ERROR_INVALID, "backup_damaged", __VA_ARGS__)

static int open_backup(struct place_set *backup, const char *path, json_t **manifest,
                       struct error *err)
{
    AUTO_BUF struct buf text = BUF_INIT(MANIFEST_MAX);
    int top = backup->dir[PLACE_TOP] = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (top < 0)
        return error_errno(err, "open %s", path);
    /* The kernel will mount what is in it. */
    if (fs_check_owner(top, path, err) < 0)
        return -1;
    if (fs_read_file(top, BACKUP_MANIFEST, &text, err) < 0)
        return error_wrap(err, "%s is not a finished backup", path);
    *manifest = json_loadb(buf_text(&text), text.length, 0, NULL);
    if (doc_int(*manifest, "format") > BACKUP_FORMAT)
        return damaged(err, "the backup is from a newer version of Alcove; restore it with that");
    if (!json_is_object(doc_get(*manifest, "shelves")))
        return damaged(err, "the backup's " BACKUP_MANIFEST " is damaged");
    return place_open_backup(backup, false, err);
}

/* Gives the lock that keeps a daemon out. */
static int claim_state(struct place_set *state, const json_t *options, struct error *err)
{
    const char *path = doc_text(options, "state_dir");
    int top = state->dir[PLACE_TOP] = fs_make_path(path, 0700, err);
    AUTO_FD int lock = -1;

    if (top < 0)
        return -1;
    lock = openat(top, "lock", O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (lock < 0 || flock(lock, LOCK_EX | LOCK_NB) < 0)
        return error_errno(err, "stop the daemon first: lock %s", path);
    if (faccessat(top, "data/" DB_FILE, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
        return error_set(err, ERROR_CONFLICT, "state_not_empty",
                         "%s has a database already; move the folder away, or choose another "
                         "--state-dir",
                         path);
    return place_open_state(state, options, true, err) < 0 ? -1 : TAKE_FD(lock);
}

static int give_away(int dir, const char *name, struct error *err)
{
    if (fchownat(dir, name, ACCOUNT_ID, ACCOUNT_ID, AT_SYMLINK_NOFOLLOW) < 0)
        return error_errno(err, "give %s to the user id %d", name, ACCOUNT_ID);
    return 0;
}

/* A key that is there may be the only way to another database's secrets, so it is never replaced.
 */
static int restore_key(const struct place_set *backup, const struct place_set *state,
                       struct error *err)
{
    AUTO_KEYRING struct keyring saved = {0}, present = {0};

    if (keyring_read(backup->dir[PLACE_KEYS], &saved, err) < 0 ||
        keyring_read(state->dir[PLACE_KEYS], &present, err) < 0)
        return -1;
    if (!saved.count && !present.count)
        puts("The backup has no master key. Put " KEYRING_FILE " back before the first start.");
    if (saved.count && !present.count)
        return keyring_write(state->dir[PLACE_KEYS], &saved, err);
    for (size_t i = 0; i < saved.count; i++)
        if (!keyring_find(&present, saved.keys[i].id))
            return error_set(err, ERROR_CONFLICT, "master_key_wrong",
                             "another " KEYRING_FILE " is in the folder for it; move it away");
    return 0;
}

static int restore_shelf(const struct place_set *backup, const struct place_set *state,
                         enum place_folder shelf, json_t *items, struct error *err)
{
    const bool is_servers = shelf == PLACE_BLOBS || shelf == PLACE_WORKSPACES;
    const json_t *expected;
    const char *id;

    json_object_foreach (items, id, expected) {
        int64_t size;

        if (!id_valid(id))
            return damaged(err, "the backup's " BACKUP_MANIFEST " is damaged");
        size = place_copy(backup, state, shelf, id, err);
        if (size < 0)
            return error_wrap(err, "the backup's %s", place_names[shelf]);
        if (size != json_integer_value(expected))
            return damaged(err, "the backup's %s/%s has changed in size", place_names[shelf], id);
        if (is_servers && give_away(state->dir[shelf], id, err) < 0)
            return -1;
    }
    return is_servers ? give_away(state->dir[shelf], ".", err) : 0;
}

static int restore_database(const struct place_set *backup, const struct place_set *state,
                            int64_t expected_size, struct error *err)
{
    const int data = state->dir[PLACE_DATA];
    AUTO_FD int saved = place_open_file(backup->dir[PLACE_DATA], DB_FILE, err);
    int64_t size = saved < 0 ? -1 : place_copy_file(saved, data, DRAFT, err);

    if (size < 0)
        return -1;
    if (size != expected_size)
        return damaged(err, "the backup's data/" DB_FILE " has changed in size");
    /* SQLite would apply the log of a database that was there before. */
    if (fs_remove_tree(data, DB_FILE "-wal", err) < 0 ||
        fs_remove_tree(data, DB_FILE "-shm", err) < 0 || give_away(data, DRAFT, err) < 0 ||
        give_away(data, ".", err) < 0 || place_sync(state, err) < 0)
        return -1;
    if (renameat(data, DRAFT, data, DB_FILE) < 0 || fsync(data) < 0)
        return error_errno(err, "put the database in place");
    return 0;
}

int backup_restore(const json_t *options, const char *path, struct error *err)
{
    AUTO_PLACE struct place_set backup = PLACE_NONE, state = PLACE_NONE;
    AUTO_JSON json_t *manifest = NULL;
    AUTO_FD int lock = -1;

    if (open_backup(&backup, path, &manifest, err) < 0)
        return -1;
    lock = claim_state(&state, options, err);
    if (lock < 0 || restore_key(&backup, &state, err) < 0)
        return -1;
    for (enum place_folder shelf = 0; shelf < PLACE_SHELVES; shelf++)
        if (restore_shelf(&backup, &state, shelf,
                          json_object_get(doc_get(manifest, "shelves"), place_names[shelf]),
                          err) < 0)
            return -1;
    if (restore_database(&backup, &state, doc_int(manifest, "database_bytes"), err) < 0)
        return -1;
    printf("Restored into %s. The keys that worked then work again.\n",
           doc_text(options, "state_dir"));
    return 0;
}
