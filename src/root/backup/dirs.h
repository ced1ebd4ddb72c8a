/* Either end of a copy: a state directory with the folders that belong to it, or a backup. */
#pragma once

#include "alcove/schema/doc.h"

enum place_folder {
    /* The shelves, whose items are named by ids. */
    PLACE_BLOBS,
    PLACE_WORKSPACES,
    PLACE_LAYERS,
    PLACE_DISKS,
    PLACE_SHELVES,

    PLACE_DATA = PLACE_SHELVES,
    PLACE_KEYS,
    PLACE_TOP,
    PLACE_FOLDERS
};

extern const char *const place_names[PLACE_TOP];

struct place_set {
    int dir[PLACE_FOLDERS];
};

#define PLACE_NONE ((struct place_set){{-1, -1, -1, -1, -1, -1, -1}})
#define AUTO_PLACE __attribute__((cleanup(place_close)))

/* With dir[PLACE_TOP] open, these open the rest. `make` makes those that are missing. */
int place_open_state(struct place_set *state, const json_t *options, bool make, struct error *err);
int place_open_backup(struct place_set *backup, bool make, struct error *err);
void place_close(struct place_set *place);

/*
 * Copies a layer, a series of snapshots or a file, in place of any earlier copy. A missing one
 * leaves err->errnum ENOENT. The copy is durable after place_sync().
 */
int place_copy(const struct place_set *from, const struct place_set *to, enum place_folder folder,
               const char *name, struct error *err);
/* The same for a file that is open already. */
int place_copy_file(int file, int to_dir, const char *name, struct error *err);
/* Opens a plain file, and follows no link. */
int place_open_file(int dir, const char *name, struct error *err);
int place_sync(const struct place_set *place, struct error *err);
