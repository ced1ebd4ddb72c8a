/*
 * Searching a file for the values of a mask, as it is read. Where the values were given to the
 * sandbox, it is searched as UTF-16 too, and inside zips, tars and gzips as far as they can be
 * read.
 */
#pragma once

#include <sys/types.h>

#include "alcove/mask/mask.h"
#include "alcove/sandbox/driver.h"

struct secret_search_file {
    void *context;
    ssize_t (*read)(void *context, void *bytes, size_t size, struct error *err);
    uint64_t size; /* no more is read, in case it still grows */
};

/*
 * Passes the file on in pieces, which must go no further until it has succeeded. It fails with
 * `holds_secret`, or with `too_large` or `not_searchable` for an archive that it can't search.
 */
typedef int secret_search_take_fn(void *data, const void *bytes, size_t length, struct error *err);
int secret_search_copy(struct secret_search_file file, const struct mask *mask,
                       secret_search_take_fn *take, void *data, struct error *err);

struct secret_search_file secret_search_sandbox_file(struct sandbox_file *file, uint64_t size);
