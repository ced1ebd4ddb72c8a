#include "guest/folders/typed_names.h"

#include <fcntl.h>
#include <limits.h>

#include "alcove/base/fs.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "guest/folders/data_folder.h"
#include "guest/folders/upload_copy.h"

#define MARK "././" /* begins the target of each link, which tells it from those of code */
#define MOST_ENTRIES 20000

struct pair {
    const char *typed, *stored;
};

/* It starts as zeros. */
static bool next_pair(const struct buf *pairs, struct pair *pair)
{
    const char *end = buf_text(pairs) + pairs->length;

    pair->typed = pair->stored ? pair->stored + strlen(pair->stored) + 1 : buf_text(pairs);
    if (pair->typed >= end)
        return false;
    pair->stored = pair->typed + strlen(pair->typed) + 1;
    return pair->stored < end;
}

static const char *stored_name_of(const struct typed_names *names, const char *typed)
{
    for (struct pair pair = {0}; next_pair(&names->pairs, &pair);)
        if (text_equal(pair.typed, typed))
            return pair.stored;
    return NULL;
}

bool typed_names_has(const struct typed_names *names, const char *typed)
{
    return stored_name_of(names, typed) != NULL;
}

/* Gives the name that it leads to, or NULL if it is none of these links. */
static char *read_link(int dir, const char *name)
{
    char target[sizeof(MARK) + NAME_MAX] = "";

    if (readlinkat(dir, name, target, sizeof(target) - 1) < 0 || !text_starts(target, MARK))
        return NULL;
    return mem_strdup(target + strlen(MARK));
}

bool typed_names_is_link(int dir, const char *name)
{
    AUTO_FREE char *stored = read_link(dir, name);

    return stored != NULL;
}

/* Whatever else has the name keeps it. */
static void arrange(const struct typed_names *names, int dir, const char *text)
{
    for (struct pair pair = {0}; dir >= 0 && next_pair(&names->pairs, &pair);) {
        AUTO_FREE char *target = mem_printf(MARK "%s", pair.stored);

        if ((!text || strstr(text, pair.typed)) &&
            faccessat(dir, target, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
            (void)!symlinkat(target, dir, pair.typed);
        else if (typed_names_is_link(dir, pair.typed))
            unlinkat(dir, pair.typed, 0);
    }
}

void typed_names_show_only(struct typed_names *names, const struct guest *guest, const char *text)
{
    AUTO_FD int uploads = -1, data = -1;

    if (!names->pairs.length)
        return;
    uploads = upload_copy_open_folder(guest);
    data = data_folder_open(guest);
    arrange(names, uploads, text);
    arrange(names, data, text);
    names->any_hidden = text != NULL;
}

void typed_names_show(struct typed_names *names, const struct guest *guest)
{
    typed_names_show_only(names, guest, NULL);
}

static void remove_outdated(const struct typed_names *names, int dir)
{
    AUTO(closedir) DIR *items = fs_list(dir, ".", &(struct error){0});
    const struct dirent *item;

    for (int seen = 0; items && seen < MOST_ENTRIES && (item = fs_next(items)); seen++) {
        AUTO_FREE char *stored = item->d_type == DT_REG ? NULL : read_link(dir, item->d_name);

        if (stored && !text_equal(stored, stored_name_of(names, item->d_name)))
            unlinkat(dir, item->d_name, 0);
    }
}

void typed_names_set(struct typed_names *names, const struct guest *guest, struct buf *pairs)
{
    AUTO_FD int uploads = upload_copy_open_folder(guest), data = data_folder_open(guest);

    buf_release(&names->pairs);
    names->pairs = *pairs;
    *pairs = (struct buf){0};
    remove_outdated(names, uploads);
    remove_outdated(names, data);
    typed_names_show(names, guest);
}
