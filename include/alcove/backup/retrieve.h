/*
 * Bringing into a backup the blobs that are in an object store. Root neither reads the database nor
 * speaks to the store: a child without privileges does, which is started when it is first needed.
 */
#pragma once

#include <sys/types.h>

#include "alcove/backup/place.h"

struct retrieve_child {
    const json_t *options; /* the rest starts as zeros */
    pid_t pid;
    int socket;
};

/*
 * As place_copy(), but a blob or a workspace that is not in its folder is fetched. One that the
 * store has lost or damaged is logged, and counts as missing.
 */
int retrieve_item(struct retrieve_child *child, const struct place_set *state,
                  const struct place_set *backup, enum place_folder shelf, const char *id,
                  struct error *err);
void retrieve_end(struct retrieve_child *child);
