#include "skill/archive/submodules.h"

#include <stdio.h>
#include <string.h>

#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/skill/archive/path.h"
#include "alcove/skill/metadata/warning.h"

#define LIST_NAME ".gitmodules"
#define LIST_MAX_BYTES (1 << 20)

static bool is_list(const struct archive_index_entry *entry)
{
    return entry && text_equal(text_last_part(entry->path), LIST_NAME) && !entry->target &&
           !entry->special && entry->size <= LIST_MAX_BYTES;
}

/* The nearest one above the folder. Those within it are among the skill's own files. */
void submodules_want(struct source *source, const char *folder)
{
    AUTO_FREE char *above = mem_strdup(folder);

    while (*above) {
        AUTO_FREE char *inner = above, *path = NULL;
        struct archive_index_entry *entry;

        above = path_folder(inner);
        path = path_join(above, LIST_NAME);
        entry = archive_index_find(&source->index, path);
        if (is_list(entry)) {
            entry->wanted = true;
            return;
        }
    }
}

static void warn_if_absent(struct source *source, const char *folder, const char *repository,
                           const char *submodule)
{
    AUTO_FREE char *path = path_join(repository, submodule);
    const char *inside = path_beneath(folder, path);
    struct archive_index_range files = archive_index_beneath(&source->index, path);

    if (inside && files.first == files.end)
        warning_add(source->warnings, "left_out",
                    "The git submodule %.300s is not in the archive. If the skill needs it, upload "
                    "a zip of a clone made with --recurse-submodules.",
                    inside);
}

static int read_list(struct source *source, const char *folder,
                     const struct archive_index_entry *list, struct error *err)
{
    AUTO_BUF struct buf text = BUF_INIT(LIST_MAX_BYTES);
    AUTO_FREE char *repository = path_folder(list->path);
    char submodule[1024];

    if (source_read(source, list->position, list->size, &text, err) < 0)
        return -1;
    for (char *rest = text.data, *line; (line = strsep(&rest, "\r\n"));)
        if (sscanf(line, " path = \"%1023[^\"]", submodule) == 1 ||
            sscanf(line, " path = %1023[^\n]", submodule) == 1)
            warn_if_absent(source, folder, repository, submodule);
    return 0;
}

int submodules_warn(struct source *source, const char *folder, struct error *err)
{
    struct archive_index_range all = archive_index_beneath(&source->index, "");

    for (const struct archive_index_entry *entry = all.first; entry < all.end; entry++)
        if (entry->wanted && is_list(entry) && read_list(source, folder, entry, err) < 0)
            return -1;
    return 0;
}
