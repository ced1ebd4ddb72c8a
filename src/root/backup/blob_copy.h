/*
 * Bringing into a backup the blobs that are in an object store. Root neither reads the database nor
 * speaks to the store: a confined child does, which is started when it is first needed.
 */
#pragma once

#include "root/backup/dirs.h"
#include "root/privilege/confined_child.h"

struct blob_copy {
    const json_t *options; /* the rest starts as zeros */
    struct confined_child child;
    int socket;
};

/*
 * As dirs_copy(), for a row of db_reader_run(). A blob or a workspace is checked, and fetched if
 * its folder has no whole copy. One that is lost or damaged is logged, and counts as missing.
 */
int blob_copy_item(struct blob_copy *fetcher, const struct dirs *state, const struct dirs *backup,
                   enum dirs_folder folder, const json_t *row, struct error *err);
void blob_copy_stop(struct blob_copy *fetcher);
