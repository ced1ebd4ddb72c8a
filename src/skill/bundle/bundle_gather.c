#include <string.h>

#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/skill/archive/path.h"
#include "alcove/skill/bundle/bundle.h"
#include "alcove/skill/metadata/warning.h"

#define MAX_LINKED_DEPTH 4

struct gathering {
    struct bundle *bundle;
    const struct archive_index *index;
    const struct skill_choice *choice;
    json_t *warnings;
    size_t visited; /* also those that are left out, which links could repeat without end */
};

void bundle_free(struct bundle *bundle)
{
    if (!bundle)
        return;
    for (size_t i = 0; i < bundle->count; i++) {
        free(bundle->files[i].path);
        free(bundle->files[i].link);
    }
    free(bundle->files);
    free(bundle->folder);
    free(bundle);
}

static int add(struct gathering *all, const char *path, struct archive_index_entry *origin,
               const char *link, struct error *err)
{
    struct bundle *bundle = all->bundle;
    int64_t size = link ? 0 : origin->size;

    if (origin->special)
        return path_refuse(err, "\"%.300s\" is a device, a pipe or a socket", origin->path);
    if (strlen(path) > PATH_MAX_BYTES)
        return path_refuse(err, "the path \"%.300s\" is too long", path);
    if (size > BUNDLE_MAX_BYTES - bundle->size)
        return error_set(err, ERROR_TOO_LARGE, "too_large",
                         "the skill unpacks to more than %lld MB", BUNDLE_MAX_BYTES >> 20);
    bundle->size += size;
    origin->wanted |= !link;
    bundle->files[bundle->count++] = (struct bundle_file){
        .path = mem_strdup(path), .link = mem_strdup(link), .origin = origin, .size = size};
    return 0;
}

static int add_folder(struct gathering *all, const char *folder, const char *as, int depth,
                      struct error *err);

/*
 * A link within the skill stays one, written anew so that it leads straight there. What lies
 * elsewhere in the archive, as files that a repository's skills share do, is copied in.
 */
static int add_link(struct gathering *all, const char *path, struct archive_index_entry *link,
                    int depth, struct error *err)
{
    AUTO_FREE char *real = archive_index_resolve(all->index, link->path, err);
    const char *inside = real ? path_beneath(all->choice->folder, real) : NULL;
    struct archive_index_entry *file = real ? archive_index_find(all->index, real) : NULL;
    struct archive_index_range range;

    if (!real)
        return -1;
    range = archive_index_beneath(all->index, real);
    if (link == all->choice->manifest)
        return file ? add(all, path, file, NULL, err)
                    : path_refuse(err, "the link \"%.300s\" leads to no file", link->path);
    if (inside && (file || range.first < range.end))
        return add(all, path, link, file == all->choice->manifest ? PATH_MANIFEST : inside, err);
    if (inside) {
        warning_add(all->warnings, "left_out", "The link %.300s leads nowhere, and was left out.",
                    path);
        return 0;
    }
    if (!file && (range.first == range.end || path_beneath(real, all->choice->folder)))
        return path_refuse(err, "the link \"%.300s\" leaves the bundle", link->path);
    if (depth == MAX_LINKED_DEPTH)
        return path_refuse(err, "the link \"%.300s\" goes round in a circle", link->path);
    warning_add(all->warnings, "link_copied",
                "The link %.250s leads out of the skill's folder, to %.250s. That was copied in.",
                path, real);
    return file ? add(all, path, file, NULL, err) : add_folder(all, real, path, depth + 1, err);
}

/* Gives the end of the virtual environment that begins at `entry`, or NULL. */
static struct archive_index_entry *skip_environment(const struct gathering *all, const char *folder,
                                                    const struct archive_index_entry *entry)
{
    const char *rest = path_beneath(folder, entry->path);

    for (const char *slash = rest; (slash = strchr(slash, '/')); slash++) {
        AUTO_FREE char *inner = mem_strndup(entry->path, (size_t)(slash - entry->path));
        AUTO_FREE char *marker = path_join(inner, "pyvenv.cfg");

        if (!archive_index_find(all->index, marker))
            continue;
        warning_add(
            all->warnings, "left_out",
            "The virtual environment %.300s works only where it was made, and was left out.",
            path_beneath(folder, inner));
        return archive_index_beneath(all->index, inner).end;
    }
    return NULL;
}

static int add_folder(struct gathering *all, const char *folder, const char *as, int depth,
                      struct error *err)
{
    struct archive_index_range range = archive_index_beneath(all->index, folder);

    for (struct archive_index_entry *entry = range.first, *next; entry < range.end; entry = next) {
        AUTO_FREE char *path = path_join(
            as, entry == all->choice->manifest ? PATH_MANIFEST : path_beneath(folder, entry->path));

        if (++all->visited > BUNDLE_MAX_FILES)
            return error_set(err, ERROR_TOO_LARGE, "too_large",
                             "the skill has more than 20,000 files");
        if ((next = skip_environment(all, folder, entry)))
            continue;
        next = entry + 1;
        if ((entry->target ? add_link(all, path, entry, depth, err)
                           : add(all, path, entry, NULL, err)) < 0)
            return -1;
    }
    return 0;
}

static int by_path(const void *one, const void *other)
{
    return strcmp(((const struct bundle_file *)one)->path,
                  ((const struct bundle_file *)other)->path);
}

static int gather(struct gathering *all, struct error *err)
{
    const char *spelt = text_last_part(all->choice->manifest->path);
    AUTO_FREE char *proper = path_join(all->choice->folder, PATH_MANIFEST);
    struct archive_index_range in_the_way = archive_index_beneath(all->index, proper);

    if (in_the_way.first < in_the_way.end)
        return path_refuse(err, "\"%.300s\" is a folder", proper);
    if (!text_equal(spelt, PATH_MANIFEST))
        warning_add(all->warnings, "file_name", "%s was renamed to SKILL.md.", spelt);
    if (add_folder(all, all->choice->folder, "", 0, err) < 0)
        return -1;
    qsort(all->bundle->files, all->bundle->count, sizeof(struct bundle_file), by_path);
    return 0;
}

struct bundle *bundle_gather(struct source *source, const struct skill_choice *choice,
                             struct error *err)
{
    AUTO(bundle_free) struct bundle *bundle = NEW(struct bundle);
    struct gathering all = {bundle, &source->index, choice, source->warnings, 0};

    bundle->source = source;
    bundle->folder = mem_strdup(choice->folder);
    bundle->files = mem_zero(BUNDLE_MAX_FILES, sizeof(struct bundle_file));
    return gather(&all, err) < 0 ? NULL : TAKE(bundle);
}
