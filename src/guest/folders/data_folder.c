#include "guest/folders/data_folder.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "alcove/base/folder_alias.h"
#include "alcove/base/fs.h"
#include "alcove/base/mem.h"
#include "guest/files.h"
#include "guest/folders/typed_names.h"
#include "guest/folders/upload_copy.h"
#include "guest/listing.h"

#define DRAFT "draft"
#define MOST_UPLOADS 10000

static int open_own(int dir, const char *path)
{
    return fs_openat2(dir, path, O_DIRECTORY, RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV);
}

int data_folder_open(const struct guest *guest)
{
    return open_own(guest->workdir, FOLDER_ALIAS_DATA_PLACE);
}

/* Whoever may write in the workdir may write in it. */
static int make_like_workdir(const struct guest *guest, int parent, const char *name)
{
    AUTO_FD int dir = -1;
    struct stat top;

    mkdirat(parent, name, 0755);
    if ((dir = open_own(parent, name)) < 0 || fstat(guest->workdir, &top) < 0 ||
        fchown(dir, top.st_uid, top.st_gid) < 0 || fchmod(dir, top.st_mode & 07777) < 0)
        return -1;
    return TAKE_FD(dir);
}

static bool is_saved(const struct data_folder_saves *saves, int dir, const char *name)
{
    struct wire_entry entry;
    struct stat found;

    if (!saves || fstatat(dir, name, &found, AT_SYMLINK_NOFOLLOW) < 0)
        return false;
    entry = files_entry_of(&found);
    return entry.changed_ns >= saves->since_ns && !undelivered_was_noted(saves->known, &entry) &&
           !upload_copy_is_marked(UPLOAD_COPY_IN_DATA, name, entry.size, entry.modified_ns);
}

static void copy_uploads(const struct guest *guest, int dir, const struct data_folder_saves *saves)
{
    AUTO_FD int uploads = upload_copy_open_folder(guest);
    AUTO(closedir) DIR *items = fs_list(uploads, ".", &(struct error){0});
    struct upload_copies copies = {guest, UPLOAD_COPY_IN_DATA, uploads, .dir = dir};
    const struct dirent *item;

    for (int seen = 0; items && seen < MOST_UPLOADS && (item = fs_next(items)); seen++)
        if (item->d_type != DT_LNK && !is_saved(saves, uploads, item->d_name))
            upload_copy_make(&copies, item->d_name);
}

/* It gets its name last, so that a crash leaves none that lacks an upload. */
void data_folder_make(const struct guest *guest, const struct data_folder_saves *saves)
{
    AUTO_FD int dir = -1, parent = -1;
    AUTO_FD int taken = fs_openat2(guest->workdir, FOLDER_ALIAS_DATA_PLACE, O_PATH | O_NOFOLLOW,
                                   RESOLVE_NO_SYMLINKS);

    if (taken >= 0 ||
        (parent = make_like_workdir(guest, guest->workdir, FOLDER_ALIAS_DATA_PARENT)) < 0 ||
        (dir = make_like_workdir(guest, parent, DRAFT)) < 0)
        return;
    /* For a repository that is made of the whole workdir. */
    fs_create(parent, ".gitignore", 0644, "*\n", 2, &(struct error){0});
    copy_uploads(guest, dir, saves);
    renameat(parent, DRAFT, guest->workdir, FOLDER_ALIAS_DATA_PLACE);
}

/* The file and the link change places in one step, since a program may be writing to it. */
static void take(const struct data_folder_saves *saves, int uploads, int dir, const char *name)
{
    AUTO_FREE char *target = mem_printf("../" FOLDER_ALIAS_DATA_PLACE "/%s", name);

    if (!is_saved(saves, dir, name))
        unlinkat(dir, name, 0);
    if (symlinkat(target, dir, name) == 0 &&
        renameat2(uploads, name, dir, name, RENAME_EXCHANGE) < 0)
        unlinkat(dir, name, 0);
}

bool data_folder_take(const struct guest *guest, const struct data_folder_saves *saves)
{
    AUTO_FD int dir = data_folder_open(guest), uploads = open_own(guest->workdir, WIRE_UPLOADS);
    AUTO(closedir) DIR *items = dir < 0 ? NULL : fs_list(uploads, ".", &(struct error){0});
    const struct dirent *item;

    for (int seen = 0; items && seen < MOST_UPLOADS && (item = fs_next(items)); seen++)
        if (item->d_type != DT_LNK && is_saved(saves, uploads, item->d_name))
            take(saves, uploads, dir, item->d_name);
    return dir >= 0;
}

void data_folder_update(const struct guest *guest, const char *name)
{
    AUTO_FD int dir = data_folder_open(guest);
    AUTO_FD int uploads = dir < 0 ? -1 : upload_copy_open_folder(guest);
    struct upload_copies copies = {guest, UPLOAD_COPY_IN_DATA, uploads, .dir = dir};

    if (dir >= 0 && upload_copy_make(&copies, name) < 0 && upload_copy_is_untouched(&copies, name))
        unlinkat(dir, name, 0);
}

static bool is_upload(struct upload_copies *copies, const struct listing_item *item)
{
    return !strchr(item->name, '/') &&
           (upload_copy_is_marked(copies->use, item->name, item->entry.size,
                                  item->entry.modified_ns) ||
            typed_names_is_link(copies->dir, item->name) ||
            upload_copy_is_current(copies, item->name));
}

bool data_folder_list(const struct guest *guest, int dir, enum wire_listing_kind kind,
                      uint32_t most, struct buf *entries)
{
    AUTO_BUF struct buf all = BUF_INIT(entries->limit);
    AUTO_FD int uploads = upload_copy_open_folder(guest);
    struct upload_copies copies = {guest, UPLOAD_COPY_IN_DATA, uploads, .dir = dir};
    bool whole = listing_make(guest, dir, kind, most, &all);

    for (struct listing_item item = {0}; listing_next(&all, &item);)
        if (!is_upload(&copies, &item))
            whole &= listing_add(entries, FOLDER_ALIAS_DATA_PLACE "/", item.name, item.entry);
    return whole;
}
