/* Asking the database which files it names. Root never reads it: a confined child does. */
#pragma once

#include "alcove/schema/doc.h"

/*
 * Gives the rows of garbage_named_files, less those of other hosts. A sandbox's disk also has
 * `delivered`, the version of the attachments that are on it, and a blob has its `size` and `sums`
 * (store/blob/blob_checksums.h). Unless `copy_dir` is -1, it leaves a copy of the database there,
 * as it was at that same moment.
 */
json_t *db_reader_run(int data_dir, int copy_dir, struct error *err);
