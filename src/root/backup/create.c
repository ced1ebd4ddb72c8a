/*
 * A backup holds no lock on the daemon. A file is whole before a row names it, and but for a
 * sandbox's disk it never changes; all that can happen is that it is deleted. So the files are
 * copied first, then the database, then what that copy names besides. If one of those has gone by
 * then, the round is repeated, with little left to do.
 *
 * A disk may be older or newer than the database, except that it must have the attachments which
 * the database says it has. One that was given more meanwhile is copied again.
 */
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "alcove/base/clock.h"
#include "alcove/base/fs.h"
#include "alcove/base/id.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/base/trusted.h"
#include "alcove/base/version.h"
#include "alcove/store/crypto/keyring.h"
#include "alcove/store/db/db.h"
#include "alcove/wire.h"
#include "root/backup/backup.h"
#include "root/backup/blob_copy.h"
#include "root/backup/checksum.h"
#include "root/backup/db_reader.h"
#include "root/backup/dirs.h"
#include "root/backup/disks.h"
#include "root/state/folders.h"

#define MAX_ROUNDS 20

struct create_state {
    struct dirs state, backup;
    json_t *copied;    /* from id to checksum, or to null if it was missing */
    json_t *delivered; /* from a disk's id to what its row had before it was copied */
    json_t *rows;      /* of the copy of the database */
    size_t missing;    /* of those */
    struct keyring keys;
    struct blob_copy blob_copy;
};

static void release(struct create_state *create)
{
    blob_copy_stop(&create->blob_copy);
    dirs_close(&create->state);
    dirs_close(&create->backup);
    json_decref(create->copied);
    json_decref(create->delivered);
    json_decref(create->rows);
    keyring_wipe(&create->keys);
}

/* The row comes from a process that is trusted less. */
static int find_folder(const json_t *row, struct error *err)
{
    const char *id = doc_text(row, "id");

    for (int folder = 0; id && id_valid(id) && folder < DIRS_ITEM_FOLDERS; folder++)
        if (text_equal(doc_text(row, "shelf"), dirs_names[folder]))
            return folder;
    return error_internal(err, "the database names a file by something that is no id");
}

/* Notes under its name the checksum of what the backup has there. */
static int note_checksum(const struct create_state *create, enum dirs_folder folder,
                         const char *name, json_t *checksums, struct error *err)
{
    char checksum[CHECKSUM_SIZE];

    if (checksum_item(create->backup.dir[folder], name, checksum, err) < 0)
        return -1;
    json_object_set_new(checksums, name, json_string(checksum));
    return 0;
}

/* Gives 0 if it is missing. */
static int copy_item(struct create_state *create, enum dirs_folder folder, const json_t *row,
                     struct error *err)
{
    const char *id = doc_text(row, "id");
    int result = folder == DIRS_DISKS ? disks_copy(&create->state, &create->backup, id, err)
                                      : blob_copy_item(&create->blob_copy, &create->state,
                                                       &create->backup, folder, row, err);

    if (result == 0)
        return note_checksum(create, folder, id, create->copied, err) < 0 ? -1 : 1;
    json_object_set_new(create->copied, id, json_null());
    return err->errnum == ENOENT ? 0 : -1;
}

static bool is_in_series(const struct create_state *create, const json_t *row)
{
    return text_equal(doc_text(row, "shelf"), dirs_names[DIRS_DISKS]) &&
           disks_is_in_series(&create->state, &create->backup, doc_text(row, "id"));
}

static bool lacks_snapshot(const struct create_state *create, const char *id)
{
    return !json_object_get(create->copied, id) && !disks_has_snapshot(&create->backup, id);
}

/* A series is copied whole, and so can lose snapshots that it had. Gives how many are missing. */
static int copy_new_series(struct create_state *create, const json_t *rows, struct error *err)
{
    char series[ID_SIZE];
    int missing = 0;

    DOC_EACH (row, rows) {
        const char *id = doc_text(row, "id");

        if (!is_in_series(create, row) || !lacks_snapshot(create, id) ||
            !disks_has_snapshot(&create->state, id))
            continue;
        wire_series_of(id, series);
        if (dirs_copy(&create->state, &create->backup, DIRS_DISKS, series, err) < 0 &&
            (err->errnum != ENOENT ||
             fs_remove_tree(create->backup.dir[DIRS_DISKS], series, err) < 0))
            return -1;
    }
    DOC_EACH (row, rows) {
        const char *id = doc_text(row, "id");

        if (text_equal(doc_text(row, "shelf"), dirs_names[DIRS_DISKS]) &&
            lacks_snapshot(create, id))
            missing += json_object_set_new(create->copied, id, json_null()) == 0;
    }
    return missing;
}

/* Gives how many of those that were new may not be whole: a layer may be halfway deleted. */
static int copy_new(struct create_state *create, const json_t *rows, struct error *err)
{
    int uncertain = 0, missing;

    DOC_EACH (row, rows) {
        const char *id = doc_text(row, "id");
        int folder = find_folder(row, err), found;

        if (folder < 0)
            return -1;
        if (is_in_series(create, row))
            continue;
        if (json_object_get(create->copied, id) &&
            doc_int(create->delivered, id) == doc_int(row, "delivered"))
            continue;
        found = copy_item(create, folder, row, err);
        if (found < 0)
            return -1;
        json_object_set(create->delivered, id, doc_get(row, "delivered"));
        uncertain += !found || folder == DIRS_LAYERS;
    }
    missing = copy_new_series(create, rows, err);
    return missing < 0 ? -1 : uncertain + missing;
}

/* Gives 0 if the copy of the database, the files and the master key belong together. */
static int copy_round(struct create_state *create, struct error *err)
{
    const int data = create->state.dir[DIRS_DATA], key_dir = create->state.dir[DIRS_KEYS];
    AUTO_JSON json_t *early = db_reader_run(data, -1, err);
    AUTO_KEYRING struct keyring later = {0};
    int uncertain;

    json_decref(TAKE(create->rows));
    keyring_wipe(&create->keys);
    if (!early || copy_new(create, early, err) < 0 ||
        keyring_read(key_dir, &create->keys, err) < 0 ||
        !(create->rows = db_reader_run(data, create->backup.dir[DIRS_DATA], err)) ||
        keyring_read(key_dir, &later, err) < 0 ||
        (uncertain = copy_new(create, create->rows, err)) < 0)
        return -1;
    for (size_t i = 0; i < later.count; i++)
        uncertain += !keyring_find(&create->keys, later.keys[i].id);
    return uncertain;
}

static int copy_rounds(struct create_state *create, struct error *err)
{
    for (int round = 0; round < MAX_ROUNDS; round++) {
        int uncertain = copy_round(create, err);

        if (uncertain <= 0)
            return uncertain;
    }
    return error_set(err, ERROR_UNAVAILABLE, "too_busy",
                     "files came and went too fast in each of %d tries; try at a quieter time",
                     MAX_ROUNDS);
}

static json_t *list_items(struct create_state *create)
{
    json_t *items = json_object();

    for (int folder = 0; folder < DIRS_TOP; folder++)
        json_object_set_new(items, dirs_names[folder], json_object());
    DOC_EACH (row, create->rows) {
        const char *id = doc_text(row, "id"), *folder = doc_text(row, "shelf");
        json_t *checksum = json_object_get(create->copied, id);

        create->missing += json_is_null(checksum);
        if (json_is_null(checksum))
            printf("Already missing from the daemon's %s: %s\n", folder, id);
        else if (checksum)
            json_object_set(json_object_get(items, folder), id, checksum);
    }
    return items;
}

/* Each is one item, with only the snapshots that the rows name. */
static int list_series(const struct create_state *create, json_t *checksums, struct error *err)
{
    AUTO_JSON json_t *named = json_object();
    char series[ID_SIZE];

    DOC_EACH (row, create->rows)
        json_object_set_new(named, doc_text(row, "id"), json_true());
    DOC_EACH (row, create->rows) {
        wire_series_of(doc_text(row, "id"), series);
        if (!json_object_get(checksums, series) &&
            disks_has_snapshot(&create->backup, doc_text(row, "id")) &&
            (disks_prune_series(&create->backup, series, named, err) < 0 ||
             note_checksum(create, DIRS_DISKS, series, checksums, err) < 0))
            return -1;
    }
    return 0;
}

/* What was copied and then deleted from the daemon is not kept here either. */
static int drop_unlisted(const struct dirs *backup, const json_t *items, struct error *err)
{
    for (int folder = 0; folder < DIRS_ITEM_FOLDERS; folder++) {
        AUTO(closedir) DIR *listing = fs_list(backup->dir[folder], ".", err);

        if (!listing)
            return -1;
        for (const struct dirent *entry; (entry = fs_next(listing));)
            if (!json_object_get(doc_get(items, dirs_names[folder]), entry->d_name) &&
                fs_remove_tree(backup->dir[folder], entry->d_name, err) < 0)
                return -1;
    }
    return 0;
}

static int write_manifest(const struct dirs *backup, json_t *items, struct error *err)
{
    AUTO_JSON json_t *manifest =
        json_pack("{s:i, s:s, s:o, s:O}", "format", BACKUP_FORMAT, "version", ALCOVE_VERSION,
                  "created_at", doc_time(clock_wall_ms()), "items", items);
    AUTO_FREE char *text = NULL;
    char checksum[CHECKSUM_SIZE];

    if (checksum_doc(manifest, checksum, err) < 0 || dirs_sync(backup, err) < 0)
        return -1;
    doc_set_text(manifest, "checksum", checksum);
    text = json_dumps(manifest, JSON_INDENT(1));
    if (!text)
        return error_internal(err, "write the manifest");
    return fs_replace(backup->dir[DIRS_TOP], BACKUP_MANIFEST, 0600, text, strlen(text), err);
}

static int save_key(struct create_state *create, const json_t *options, json_t *checksums,
                    struct error *err)
{
    const char *apart = doc_text(options, "master_key_dir");

    if (apart) {
        printf("The master key is left out. Save %s/" KEYRING_FILE " separately.\n", apart);
        return 0;
    }
    if (keyring_write(create->backup.dir[DIRS_KEYS], &create->keys, err) < 0)
        return -1;
    return note_checksum(create, DIRS_KEYS, KEYRING_FILE, checksums, err);
}

/* Without the key, the addresses of published links would change. */
static int finish_data(struct create_state *create, json_t *checksums, struct error *err)
{
    if (note_checksum(create, DIRS_DATA, DB_FILE, checksums, err) < 0)
        return -1;
    if (dirs_copy(&create->state, &create->backup, DIRS_DATA, BACKUP_LINK_KEY, err) < 0)
        return err->errnum == ENOENT ? 0 : -1;
    return note_checksum(create, DIRS_DATA, BACKUP_LINK_KEY, checksums, err);
}

static int fill(struct create_state *create, const json_t *options, struct error *err)
{
    AUTO_JSON json_t *items = NULL;

    if (dirs_open_backup(&create->backup, true, err) < 0 || copy_rounds(create, err) < 0)
        return -1;
    items = list_items(create);
    if (list_series(create, doc_get(items, dirs_names[DIRS_DISKS]), err) < 0 ||
        drop_unlisted(&create->backup, items, err) < 0 ||
        save_key(create, options, doc_get(items, dirs_names[DIRS_KEYS]), err) < 0 ||
        finish_data(create, doc_get(items, dirs_names[DIRS_DATA]), err) < 0)
        return -1;
    return write_manifest(&create->backup, items, err);
}

static int open_state(struct dirs *state, const json_t *options, struct error *err)
{
    state->dir[DIRS_TOP] = folders_open_used_state(doc_text(options, "state_dir"), err);
    return state->dir[DIRS_TOP] < 0 ? -1 : dirs_open_state(state, options, false, err);
}

static int make_folder(const char *path, struct error *err)
{
    AUTO_FREE char *above = mem_strdup(path), *name = mem_strdup(path);
    AUTO_FD int parent = trusted_open(dirname(above), 0, 0, err), made = -1;
    const char *last = basename(name);

    if (parent < 0)
        return error_wrap(err, "make the new folder %s", path);
    if (mkdirat(parent, last, 0700) < 0)
        return error_errno(err, "make the new folder %s", path);
    made = trusted_open(path, 0, 0, err);
    if (made >= 0 && fs_check_owner(made, path, err) == 0)
        return TAKE_FD(made);
    unlinkat(parent, last, AT_REMOVEDIR);
    return -1;
}

/* From its parent, since the way to it may lead onto another volume. */
static void remove_unfinished(int top, const char *path)
{
    AUTO_FREE char *name = mem_strdup(path);
    struct error ignored;
    AUTO_FD int parent = fs_open_dir(top, "..", &ignored);

    if (parent >= 0)
        fs_remove_tree(parent, basename(name), &ignored);
}

int backup_create(const json_t *options, const char *path, struct error *err)
{
    __attribute__((cleanup(release))) struct create_state create = {.state = DIRS_NONE,
                                                                    .backup = DIRS_NONE,
                                                                    .blob_copy.options = options,
                                                                    .copied = json_object(),
                                                                    .delivered = json_object()};
    int *top = &create.backup.dir[DIRS_TOP];

    if (open_state(&create.state, options, err) < 0 || (*top = make_folder(path, err)) < 0)
        return -1;
    if (fill(&create, options, err) < 0) {
        remove_unfinished(*top, path);
        return -1;
    }
    printf("The backup is in %s.\n", path);
    if (create.missing)
        return error_set(err, ERROR_GONE, BACKUP_INCOMPLETE,
                         "it can be restored, but lacks %zu of the files that the database names, "
                         "since they are lost or damaged; keep the older backups",
                         create.missing);
    return 0;
}
