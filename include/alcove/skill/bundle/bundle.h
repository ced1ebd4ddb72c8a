/* One skill's files, on their way from a source into the tar archive that is stored. */
#pragma once

#include "alcove/skill/bundle/skill_select.h"
#include "alcove/store/blob/blob.h"

#define BUNDLE_MAX_FILES 20000
#define BUNDLE_MAX_BYTES (512LL << 20)
#define BUNDLE_HASH_SIZE 65

struct bundle_file {
    char *path; /* from the skill's folder */
    char *link; /* where a symbolic link leads, likewise; NULL for a file */
    struct archive_index_entry *origin;
    bool executable;
    int64_t size;
    int64_t spooled; /* its position in the source's spool */
    int64_t packed;  /* and in the archive */
};

struct bundle {
    struct source *source;
    char *folder;              /* the skill's, in the source */
    struct bundle_file *files; /* sorted by path */
    size_t count;
    int64_t size;
    char hash[BUNDLE_HASH_SIZE];
};

/* The steps, in their order. The first checks the limits and the links, and unpacks nothing. */
struct bundle *bundle_gather(struct source *source, const struct skill_choice *choice,
                             struct error *err);
/* Gives what skillmd_read() does, with `scripts` and `suggested_keys`. Mends and marks scripts. */
json_t *bundle_read(struct bundle *bundle, const char *folder_name, struct error *err);
/* The same files always give the same bytes, whichever computer they came from. */
int bundle_pack(struct bundle *bundle, struct blob *blob, struct error *err);

void bundle_free(struct bundle *bundle);
DEFINE_AUTO(struct bundle *, bundle_free);
