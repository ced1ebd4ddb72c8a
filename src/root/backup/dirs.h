/* Either end of a copy: a state directory with the folders that belong to it, or a backup. */
#pragma once

#include "alcove/schema/doc.h"

enum dirs_folder {
    /* Those whose items are named by ids. */
    DIRS_BLOBS,
    DIRS_WORKSPACES,
    DIRS_LAYERS,
    DIRS_DISKS,
    DIRS_ITEM_FOLDERS,

    DIRS_DATA = DIRS_ITEM_FOLDERS,
    DIRS_KEYS,
    DIRS_TOP,
    DIRS_COUNT
};

extern const char *const dirs_names[DIRS_TOP];

struct dirs {
    int dir[DIRS_COUNT];
};

#define DIRS_NONE ((struct dirs){{-1, -1, -1, -1, -1, -1, -1}})
#define AUTO_DIRS __attribute__((cleanup(dirs_close)))

/* With dir[DIRS_TOP] open, these open the rest. `make` makes those that are missing. */
int dirs_open_state(struct dirs *state, const json_t *options, bool make, struct error *err);
int dirs_open_backup(struct dirs *backup, bool make, struct error *err);
void dirs_close(struct dirs *dirs);

/*
 * Copies a layer, a series of snapshots or a file, in place of any earlier copy. A missing one
 * leaves err->errnum ENOENT. The copy is durable after dirs_sync().
 */
int dirs_copy(const struct dirs *from, const struct dirs *to, enum dirs_folder folder,
              const char *name, struct error *err);
/* The same for a file that is open already. */
int dirs_copy_file(int file, int to_dir, const char *name, struct error *err);
/* Opens a plain file, and follows no link. */
int dirs_open_file(int dir, const char *name, struct error *err);
int dirs_sync(const struct dirs *dirs, struct error *err);
