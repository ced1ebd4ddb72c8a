#include "alcove/skill/archive/archive_index.h"

#include <string.h>

#include "alcove/base/buf.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/skill/archive/path.h"
#include "alcove/skill/metadata/warning.h"

#define MAX_HOPS 16

int archive_index_add(struct archive_index *index, struct archive_index_entry entry,
                      struct error *err)
{
    index->name_bytes += strlen(entry.path) + (entry.target ? strlen(entry.target) : 0);
    if (index->count == ARCHIVE_INDEX_MAX_ENTRIES ||
        index->name_bytes > ARCHIVE_INDEX_MAX_NAME_BYTES)
        return error_set(err, ERROR_TOO_LARGE, "too_large",
                         "the archive has more than %d files, or more than %u MB of names; zip the "
                         "skill's folder alone",
                         ARCHIVE_INDEX_MAX_ENTRIES, ARCHIVE_INDEX_MAX_NAME_BYTES >> 20);
    if (index->count == index->capacity) {
        index->capacity = 2 * index->capacity + 16;
        index->entries = mem_resize(index->entries, index->capacity, sizeof(entry));
    }
    entry.path = mem_strdup(entry.path);
    entry.target = mem_strdup(entry.target);
    index->entries[index->count++] = entry;
    return 0;
}

static void release_entry(struct archive_index_entry *entry)
{
    free(entry->path);
    free(entry->target);
}

void archive_index_release(struct archive_index *index)
{
    for (size_t i = 0; i < index->count; i++)
        release_entry(&index->entries[i]);
    free(index->entries);
    *index = (struct archive_index){0};
}

static int compare(const void *one, const void *other)
{
    const struct archive_index_entry *a = one, *b = other;
    int by_path = strcmp(a->path, b->path);

    return by_path ? by_path : (a->ordinal > b->ordinal) - (a->ordinal < b->ordinal);
}

/* The first entry that does not sort before `path`. */
static struct archive_index_entry *seek(const struct archive_index *index, const char *path)
{
    size_t low = 0, high = index->count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (strcmp(index->entries[middle].path, path) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return index->entries + low;
}

struct archive_index_entry *archive_index_find(const struct archive_index *index, const char *path)
{
    struct archive_index_entry *entry = seek(index, path);

    return entry < index->entries + index->count && text_equal(entry->path, path) ? entry : NULL;
}

struct archive_index_range archive_index_beneath(const struct archive_index *index,
                                                 const char *folder)
{
    AUTO_FREE char *first = mem_printf("%s/", folder), *end = mem_printf("%s%c", folder, '/' + 1);

    if (!*folder)
        return (struct archive_index_range){index->entries, index->entries + index->count};
    return (struct archive_index_range){seek(index, first), seek(index, end)};
}

int archive_index_finish(struct archive_index *index, json_t *warnings, struct error *err)
{
    size_t kept = 0;

    if (!index->count)
        return error_set(err, ERROR_INVALID, "no_skill",
                         "the archive is empty: it has no SKILL.md");
    qsort(index->entries, index->count, sizeof(*index->entries), compare);
    for (struct archive_index_entry *entry = index->entries; entry < index->entries + index->count;
         entry++) {
        if (kept && text_equal(index->entries[kept - 1].path, entry->path)) {
            warning_add(warnings, "duplicate_file",
                        "The archive has %.300s twice. The later one was kept.", entry->path);
            release_entry(&index->entries[--kept]);
        }
        index->entries[kept++] = *entry;
    }
    index->count = kept;
    for (const struct archive_index_entry *entry = index->entries; entry < index->entries + kept;
         entry++) {
        struct archive_index_range inside = archive_index_beneath(index, entry->path);

        if (inside.first < inside.end)
            return path_refuse(err, "\"%.300s\" is a %s, but \"%.300s\" takes it for a folder",
                               entry->path, entry->target ? "link" : "file", inside.first->path);
    }
    return 0;
}

static void go_up(struct buf *done)
{
    const char *slash = strrchr(done->data, '/');

    done->length = slash ? (size_t)(slash - done->data) : 0;
    done->data[done->length] = '\0';
}

/* Takes the parts of `way` one by one, as the kernel would. False if it leaves the archive. */
static bool walk(const struct archive_index *index, const char *way, struct buf *done, int *hops)
{
    AUTO_FREE char *copy = mem_strdup(way);

    if (path_is_absolute(way))
        return false;
    for (char *rest = copy, *part; (part = strsep(&rest, "/"));) {
        const struct archive_index_entry *entry;

        if (!*part || text_equal(part, "."))
            continue;
        if (text_equal(part, "..")) {
            if (!done->length)
                return false;
            go_up(done);
            continue;
        }
        if (buf_printf(done, "%s%s", done->length ? "/" : "", part) < 0)
            return false;
        entry = archive_index_find(index, done->data);
        if (!entry || !entry->target)
            continue;
        go_up(done);
        if (++*hops > MAX_HOPS || !walk(index, entry->target, done, hops))
            return false;
    }
    return true;
}

char *archive_index_resolve(const struct archive_index *index, const char *path, struct error *err)
{
    AUTO_BUF struct buf done = BUF_INIT(PATH_MAX_BYTES);
    int hops = 0;

    if (walk(index, path, &done, &hops))
        return buf_take(&done);
    (void)path_refuse(err, "the link \"%.300s\" %s", path,
                      hops > MAX_HOPS ? "goes round in a circle" : "leaves the bundle");
    return NULL;
}
