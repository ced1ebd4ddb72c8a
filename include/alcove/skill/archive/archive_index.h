/* An archive's table of contents. Links are followed in here, and never on a file system. */
#pragma once

#include <stdint.h>

#include "alcove/schema/doc.h"

#define ARCHIVE_INDEX_MAX_ENTRIES 200000
#define ARCHIVE_INDEX_MAX_NAME_BYTES (32U << 20)

/* A folder has no entry: it is there if something is in it. */
struct archive_index_entry {
    char *path;   /* clean */
    char *target; /* of a link, as it was written; NULL for a file */
    bool special; /* a device, a pipe or a socket */
    bool executable;
    int64_t size;
    size_t ordinal;   /* its place in the archive */
    bool wanted;      /* see source.h */
    int64_t position; /* likewise; -1 until it is loaded */
};

struct archive_index {
    struct archive_index_entry *entries;
    size_t count, capacity, name_bytes;
};

struct archive_index_range {
    struct archive_index_entry *first, *end;
};

/* Copies the entry and its strings. */
int archive_index_add(struct archive_index *index, struct archive_index_entry entry,
                      struct error *err);
/* Sorts by path, as the rest needs. Of two at one path the later stays, as it does on unpacking. */
int archive_index_finish(struct archive_index *index, json_t *warnings, struct error *err);
void archive_index_release(struct archive_index *index);

struct archive_index_entry *archive_index_find(const struct archive_index *index, const char *path);
/* All that is in a folder, at any depth. */
struct archive_index_range archive_index_beneath(const struct archive_index *index,
                                                 const char *folder);
/*
 * Follows the links in `path`, and gives a clean path that has none and need not exist. Fails if
 * they leave the archive or go round in a circle. The caller frees it.
 */
char *archive_index_resolve(const struct archive_index *index, const char *path, struct error *err);
