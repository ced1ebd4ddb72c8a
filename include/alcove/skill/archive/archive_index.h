/* An archive's table of contents. Links are followed in here, and never on a file system. */
#pragma once

#include <stdint.h>

#include "alcove/schema/doc.h"

#define TOC_MAX_ENTRIES 200000
#define TOC_MAX_NAME_BYTES (32U << 20)

/* A folder has no entry: it is there if something is in it. */
struct toc_entry {
    char *path;   /* clean */
    char *target; /* of a link, as it was written; NULL for a file */
    bool special; /* a device, a pipe or a socket */
    bool executable;
    int64_t size;
    size_t order;     /* its place in the archive */
    bool wanted;      /* see source.h */
    int64_t position; /* likewise; -1 until it is loaded */
};

struct toc {
    struct toc_entry *entries;
    size_t count, capacity, name_bytes;
};

struct toc_range {
    struct toc_entry *first, *end;
};

/* Copies the entry and its strings. */
int toc_add(struct toc *toc, struct toc_entry entry, struct error *err);
/* Sorts by path, as the rest needs. Of two at one path the later stays, as it does on unpacking. */
int toc_finish(struct toc *toc, json_t *warnings, struct error *err);
void toc_release(struct toc *toc);

struct toc_entry *toc_find(const struct toc *toc, const char *path);
/* All that is in a folder, at any depth. */
struct toc_range toc_beneath(const struct toc *toc, const char *folder);
/*
 * Follows the links in `path`, and gives a clean path that has none and need not exist. Fails if
 * they leave the archive or go round in a circle. The caller frees it.
 */
char *toc_resolve(const struct toc *toc, const char *path, struct error *err);
