/*
 * Bringing into a backup the blobs that are in an object store. Root neither reads the database nor
 * speaks to the store: a child without privileges does, which is started when it is first needed.
 */
#pragma once

#include <sys/types.h>

#include "root/backup/dirs.h"

struct retrieve_child {
    const json_t *options; /* the rest starts as zeros */
    pid_t pid;
    int socket;
};

/*
 * As place_copy(), for a row of census_take(). A blob or a workspace is checked, and fetched if its
 * folder has no whole copy. One that is lost or damaged is logged, and counts as missing.
 */
int retrieve_item(struct retrieve_child *child, const struct place_set *state,
                  const struct place_set *backup, enum place_folder shelf, const json_t *row,
                  struct error *err);
void retrieve_end(struct retrieve_child *child);
