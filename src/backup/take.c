/*
 * A backup holds no lock on the daemon. A file is whole before a row names it, and but for a
 * sandbox's disk it never changes; all that can happen is that it is deleted. So the files are
 * copied first, then the database, then what that copy names besides. If one of those has gone by
 * then, the round is repeated, with little left to do.
 */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "alcove/backup/backup.h"
#include "alcove/backup/census.h"
#include "alcove/backup/place.h"
#include "alcove/base/clock.h"
#include "alcove/base/fs.h"
#include "alcove/base/id.h"
#include "alcove/base/text.h"
#include "alcove/base/version.h"
#include "alcove/store/db.h"
#include "alcove/store/keyring.h"

#define MAX_ROUNDS 20

struct taking {
    struct place_set state, backup;
    json_t *copied; /* from id to size, or to null if it was missing */
    json_t *rows;   /* of the copy of the database */
    struct keyring keys;
};

static void release(struct taking *taking)
{
    place_close(&taking->state);
    place_close(&taking->backup);
    json_decref(taking->copied);
    json_decref(taking->rows);
    keyring_wipe(&taking->keys);
}

/* The row comes from a process that is trusted less. */
static int find_shelf(const json_t *row, struct error *err)
{
    const char *id = doc_text(row, "id");

    for (int shelf = 0; id && id_valid(id) && shelf < PLACE_SHELVES; shelf++)
        if (text_equal(doc_text(row, "shelf"), place_names[shelf]))
            return shelf;
    return error_internal(err, "the database names a file by something that is no id");
}

/* Gives how many of those that were new may not be whole: a layer may be halfway deleted. */
static int copy_unchanging(struct taking *taking, const json_t *rows, struct error *err)
{
    const json_t *row;
    int doubtful = 0;
    size_t i;

    json_array_foreach (rows, i, row) {
        const char *id = doc_text(row, "id");
        int shelf = find_shelf(row, err);
        int64_t size;

        if (shelf < 0)
            return -1;
        if (doc_int(row, "changes") || json_object_get(taking->copied, id))
            continue;
        size = place_copy(&taking->state, &taking->backup, shelf, id, err);
        if (size < 0 && err->errnum != ENOENT)
            return -1;
        json_object_set_new(taking->copied, id, size < 0 ? json_null() : json_integer(size));
        doubtful += size < 0 || shelf == PLACE_LAYERS;
    }
    return doubtful;
}

/* Gives 0 if the copy of the database, the files and the master key belong together. */
static int take_round(struct taking *taking, struct error *err)
{
    const int data = taking->state.dir[PLACE_DATA], key_dir = taking->state.dir[PLACE_KEYS];
    AUTO_JSON json_t *early = census_take(data, -1, err);
    AUTO_KEYRING struct keyring later = {0};
    int doubtful;

    json_decref(TAKE(taking->rows));
    keyring_wipe(&taking->keys);
    if (!early || copy_unchanging(taking, early, err) < 0 ||
        keyring_read(key_dir, &taking->keys, err) < 0 ||
        !(taking->rows = census_take(data, taking->backup.dir[PLACE_DATA], err)) ||
        keyring_read(key_dir, &later, err) < 0 ||
        (doubtful = copy_unchanging(taking, taking->rows, err)) < 0)
        return -1;
    for (size_t i = 0; i < later.count; i++)
        doubtful += !keyring_find(&taking->keys, later.keys[i].id);
    return doubtful;
}

static int take_rounds(struct taking *taking, struct error *err)
{
    for (int round = 0; round < MAX_ROUNDS; round++) {
        int doubtful = take_round(taking, err);

        if (doubtful <= 0)
            return doubtful;
    }
    return error_set(err, ERROR_UNAVAILABLE, "too_busy",
                     "files came and went too fast in each of %d tries; try at a quieter time",
                     MAX_ROUNDS);
}

/* A disk that is mounted is locked, and a copy of it would be torn. Gives 0 if it is left out. */
static int copy_resting_disk(struct taking *taking, const char *id, struct error *err)
{
    AUTO_FD int disk = place_open_file(taking->state.dir[PLACE_DISKS], id, err);
    int64_t size;

    if (disk < 0)
        return err->errnum == ENOENT ? 0 : -1;
    if (flock(disk, LOCK_EX | LOCK_NB) < 0)
        return errno == EWOULDBLOCK ? 0 : error_errno(err, "lock the disk %s", id);
    size = place_copy_file(disk, taking->backup.dir[PLACE_DISKS], id, err);
    if (size < 0)
        return -1;
    json_object_set_new(taking->copied, id, json_integer(size));
    return 1;
}

static int copy_sandboxes(struct taking *taking, struct error *err)
{
    unsigned in_use = 0;
    const json_t *row;
    size_t i;

    json_array_foreach (taking->rows, i, row) {
        int copied =
            doc_int(row, "changes") ? copy_resting_disk(taking, doc_text(row, "id"), err) : 1;

        if (copied < 0)
            return -1;
        in_use += !copied;
    }
    if (in_use)
        printf("Disks that are in use, and left out: %u. Their conversations keep attachments, "
               "artifacts and the last saved copy of a persistent workspace.\n",
               in_use);
    return 0;
}

static json_t *list_items(const struct taking *taking)
{
    json_t *shelves = json_object();
    const json_t *row;
    size_t i;

    for (int shelf = 0; shelf < PLACE_SHELVES; shelf++)
        json_object_set_new(shelves, place_names[shelf], json_object());
    json_array_foreach (taking->rows, i, row) {
        const char *id = doc_text(row, "id"), *shelf = doc_text(row, "shelf");
        json_t *size = json_object_get(taking->copied, id);

        if (json_is_null(size))
            printf("Already missing from the daemon's %s: %s\n", shelf, id);
        else if (size)
            json_object_set(json_object_get(shelves, shelf), id, size);
    }
    return shelves;
}

static int write_manifest(const struct taking *taking, struct error *err)
{
    AUTO_JSON json_t *manifest = NULL;
    AUTO_FREE char *text = NULL;
    struct stat database;

    if (fstatat(taking->backup.dir[PLACE_DATA], DB_FILE, &database, AT_SYMLINK_NOFOLLOW) < 0)
        return error_errno(err, "examine the copy of the database");
    manifest = json_pack("{s:i, s:s, s:o, s:I, s:o}", "format", BACKUP_FORMAT, "version",
                         ALCOVE_VERSION, "created_at", doc_time(clock_wall_ms()), "database_bytes",
                         (json_int_t)database.st_size, "shelves", list_items(taking));
    text = json_dumps(manifest, JSON_INDENT(1));
    if (!text)
        return error_internal(err, "write the manifest");
    if (place_sync(&taking->backup, err) < 0)
        return -1;
    return fs_replace(taking->backup.dir[PLACE_TOP], BACKUP_MANIFEST, 0600, text, strlen(text),
                      err);
}

static int fill(struct taking *taking, const json_t *options, struct error *err)
{
    const char *apart = doc_text(options, "master_key_dir");

    if (place_open_backup(&taking->backup, true, err) < 0 || take_rounds(taking, err) < 0 ||
        copy_sandboxes(taking, err) < 0)
        return -1;
    if (apart)
        printf("The master key is left out. Save %s/" KEYRING_FILE " separately.\n", apart);
    else if (keyring_write(taking->backup.dir[PLACE_KEYS], &taking->keys, err) < 0)
        return -1;
    return write_manifest(taking, err);
}

static int open_state(struct place_set *state, const json_t *options, struct error *err)
{
    const char *path = doc_text(options, "state_dir");

    state->dir[PLACE_TOP] = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (faccessat(state->dir[PLACE_TOP], "data/" DB_FILE, F_OK, 0) < 0)
        return error_set(err, ERROR_NOT_FOUND, "no_database",
                         "there is no database in %s; name the daemon's state directory with "
                         "--state-dir or --config",
                         path);
    return place_open_state(state, options, false, err);
}

int backup_take(const json_t *options, const char *path, struct error *err)
{
    __attribute__((cleanup(release))) struct taking taking = {
        .state = PLACE_NONE, .backup = PLACE_NONE, .copied = json_object()};
    int *top = &taking.backup.dir[PLACE_TOP];

    if (open_state(&taking.state, options, err) < 0)
        return -1;
    if (mkdir(path, 0700) < 0)
        return error_errno(err, "make the new folder %s", path);
    if ((*top = fs_open_dir(AT_FDCWD, path, err)) < 0 || fs_check_owner(*top, path, err) < 0)
        return -1;
    if (fill(&taking, options, err) < 0) {
        fs_remove_tree(AT_FDCWD, path, &(struct error){0});
        return -1;
    }
    printf("The backup is in %s.\n", path);
    return 0;
}
