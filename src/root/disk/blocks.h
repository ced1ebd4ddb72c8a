/* Walking, comparing and copying the blocks of sparse files. Places and lengths are in bytes. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "alcove/base/error.h"

struct blocks_position {
    int file;
    off_t at;
};

/* Called for ranges of whole blocks, in order. `equal` says how they compared. */
typedef int blocks_range_fn(void *data, off_t at, off_t length, bool equal, struct error *err);

/* Visits what is not a hole, as unequal. */
int blocks_each(int file, blocks_range_fn *visit, void *data, struct error *err);
/* Visits all of `length`, by its places in `one`. Both files must be that long, and stay so. */
int blocks_compare(struct blocks_position one, struct blocks_position other, off_t length,
                   blocks_range_fn *visit, void *data, struct error *err);
/* Shares the blocks where the file system can. Writing them out is begun, not waited for. */
int blocks_copy(struct blocks_position from, struct blocks_position to, off_t length,
                struct error *err);
/* Copies any file, which may shrink meanwhile, to an empty one on any volume. Sets errno. */
int blocks_copy_file(int from, int to, off_t size);
