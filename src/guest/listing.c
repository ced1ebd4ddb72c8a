#include "guest/listing.h"

#include <fcntl.h>
#include <sys/param.h>

#include "alcove/base/clock.h"
#include "alcove/base/fs.h"
#include "alcove/base/text.h"
#include "guest/files.h"
#include "guest/writers.h"

#define WRITERS_MAX (8U << 20)
#define LINKS_MOST_MS 1000

struct walk {
    const struct guest *guest;
    int top;
    enum wire_listing_kind kind;
    uint32_t room;
    struct buf *entries;
    struct buf folders; /* of the next level: paths that end with "/" and a NUL */
    int64_t links_ms;   /* spent on following them */
    bool is_full, is_cut;
};

/* What package managers, version control and interpreters keep for themselves. */
static bool is_passed_over(const char *folder)
{
    return *folder == '.' || text_equal(folder, "node_modules") ||
           text_equal(folder, "__pycache__");
}

bool listing_add(struct buf *entries, const char *folder, const char *name, struct wire_entry entry)
{
    entry.name_length = (uint32_t)(strlen(folder) + strlen(name));
    if (entries->length + sizeof(entry) + entry.name_length > entries->limit)
        return false;
    buf_append(entries, &entry, sizeof(entry));
    buf_puts(entries, folder);
    buf_puts(entries, name);
    return true;
}

bool listing_next(const struct buf *entries, struct listing_item *item)
{
    const char *at = buf_text(entries) + item->end;
    size_t length;

    if (item->end == entries->length)
        return false;
    memcpy(&item->entry, at, sizeof(item->entry));
    length = MIN(item->entry.name_length, sizeof(item->name) - 1);
    memcpy(item->name, at + sizeof(item->entry), length);
    item->name[length] = '\0';
    item->end += sizeof(item->entry) + item->entry.name_length;
    return true;
}

int listing_reply(int channel, const struct buf *entries, bool is_whole, struct error *err)
{
    AUTO_FD int file = -1;

    if (entries->length && (file = fs_sealed("listing", entries->data, entries->length, err)) < 0)
        return -1;
    guest_reply(channel, &(struct wire_reply){.truncated = !is_whole},
                file < 0 ? NULL : MSG_FDS(file));
    return 0;
}

/* Code can make one link take milliseconds, and init's time is under none of its limits. */
static bool look_through_link(struct walk *walk, int dir, const char *name, struct stat *found)
{
    int64_t began = clock_mono_ms();
    AUTO_FD int target = -1;
    struct stat file;

    if (walk->links_ms >= LINKS_MOST_MS) {
        walk->is_cut = true;
        return false;
    }
    target = files_resolve(walk->guest, dir, name, 0);
    if (target >= 0 && fstat(target, &file) == 0 && S_ISREG(file.st_mode))
        *found = file;
    walk->links_ms += clock_mono_ms() - began;
    return true;
}

/* What code removes meanwhile is left out. */
static void visit(struct walk *walk, int dir, const char *folder, const char *name)
{
    bool of_outputs = walk->kind >= WIRE_LIST_OUTPUTS;
    struct stat found;

    if (fstatat(dir, name, &found, AT_SYMLINK_NOFOLLOW) < 0)
        return;
    if (walk->room == 0) {
        walk->is_full = true;
        return;
    }
    walk->room--;
    if (of_outputs && S_ISLNK(found.st_mode) && !look_through_link(walk, dir, name, &found))
        return;
    if (of_outputs && (S_ISDIR(found.st_mode) || S_ISLNK(found.st_mode)) && is_passed_over(name))
        return;
    if (!of_outputs || !S_ISDIR(found.st_mode))
        walk->is_full |= !listing_add(walk->entries, folder, name, files_entry_of(&found));
    if (walk->kind != WIRE_LIST_FOLDER && S_ISDIR(found.st_mode))
        walk->is_cut |= buf_printf(&walk->folders, "%s%s/%c", folder, name, '\0') < 0;
}

static void list_folder(struct walk *walk, const char *folder)
{
    AUTO_FD int dir = fs_openat2(walk->top, *folder ? folder : ".", O_DIRECTORY,
                                 RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS);
    AUTO(closedir) DIR *items = dir < 0 ? NULL : fdopendir(dir);

    if (!items) {
        walk->is_cut |= errno == ENAMETOOLONG;
        return;
    }
    (void)TAKE_FD(dir); /* closed with `items` */
    for (const struct dirent *item; !walk->is_full && (item = fs_next(items));)
        visit(walk, dirfd(items), folder, item->d_name);
}

/* After the walk, so that a file which is not marked was finished when its facts were taken. */
static void mark_writers(int dir, struct buf *entries)
{
    AUTO_BUF struct buf inodes = BUF_INIT(WRITERS_MAX);
    struct wire_entry entry;
    int64_t newest = 0;
    struct stat top;

    if (entries->length && fstat(dir, &top) == 0)
        writers_find(top.st_dev, &inodes);
    for (size_t at = 0; at < entries->length; at += sizeof(entry) + entry.name_length) {
        memcpy(&entry, entries->data + at, sizeof(entry));
        entry.is_being_written = S_ISREG(entry.mode) && writers_have(&inodes, entry.inode);
        memcpy(entries->data + at, &entry, sizeof(entry));
        if (!entry.is_being_written && entry.changed_ns > newest)
            newest = entry.changed_ns;
    }
    clock_await_tick(newest);
}

bool listing_make(const struct guest *guest, int dir, enum wire_listing_kind kind, uint32_t most,
                  struct buf *entries)
{
    struct walk walk = {guest, dir, kind, most, entries, .folders = BUF_INIT(entries->limit)};

    list_folder(&walk, "");
    for (int depth = 1; depth < WIRE_MAX_DEPTH && walk.folders.length; depth++) {
        AUTO_BUF struct buf level = walk.folders;

        walk.folders = BUF_INIT(level.limit);
        for (size_t at = 0; at < level.length && !walk.is_full; at += strlen(level.data + at) + 1)
            list_folder(&walk, level.data + at);
    }
    walk.is_cut |= walk.folders.length > 0;
    buf_release(&walk.folders);
    if (kind == WIRE_LIST_WRITERS)
        mark_writers(dir, entries);
    return !walk.is_full && !walk.is_cut;
}
