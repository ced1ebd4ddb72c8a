/* An image's manifest.json: where it came from. */
#pragma once

#include <stdint.h>

#include "alcove/base/clock.h"
#include "alcove/root/template/cache.h"

#define MANIFEST_FORMAT 1
#define MANIFEST_HASH_SIZE 65

struct manifest {
    char name[CACHE_NAME_SIZE];
    char created_at[CLOCK_TEXT_SIZE];
    int64_t size_bytes;
    char source[320];
    char recipe_hash[MANIFEST_HASH_SIZE]; /* empty for an import */
};

/* Sets the source to `kind` and the last component of `path`, as printable text. */
void manifest_set_source(struct manifest *manifest, const char *kind, const char *path);
int manifest_write(int image, const struct manifest *manifest, struct error *err);
int manifest_read(const struct cache *cache, const char *id, struct manifest *manifest,
                  struct error *err);
