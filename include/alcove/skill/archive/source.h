/*
 * What skills are taken from: an archive, or files that are given one by one. Nothing is unpacked
 * under its own name. The contents that are wanted go into one nameless file, the spool.
 */
#pragma once

#include "alcove/base/buf.h"
#include "alcove/skill/archive/archive_index.h"

/* These are wider than a skill's own limits, since a skill may be one folder of a repository. */
#define SOURCE_MAX_BYTES (600LL << 20)
#define SOURCE_MAX_UNPACKED (2048LL << 20)

struct source {
    struct archive_index index;
    json_t *warnings;
    int archive; /* -1 where there is none */
    char *charset;
    int spool;
    int64_t spooled;
};

/* The spool is made in `dir`. */
struct source *source_new(int dir, struct error *err);
void source_free(struct source *source);
DEFINE_AUTO(struct source *, source_free);

/* Whether a file begins as a zip or a tar does, plain or in gzip, bzip2, xz or zstd. */
bool source_is_archive(int fd);
/* Fills the table of contents from an archive or a lone SKILL.md. `charset` is that of a zip's
 * names, or NULL.
 */
int source_open(struct source *source, int fd, const char *charset, struct error *err);
/* In place of that; archive_index_finish() follows. */
int source_add(struct source *source, const char *path, const char *bytes, size_t length,
               struct error *err);

/* Gives a position to each entry that is `wanted`, in one pass over the archive. */
int source_load(struct source *source, struct error *err);
/* Appends to the spool, and gives the position. */
int64_t source_store(struct source *source, const char *bytes, size_t length, struct error *err);
/* Appends to `contents` from the spool, as much as its limit allows. */
int source_read(const struct source *source, int64_t position, int64_t size, struct buf *contents,
                struct error *err);
