/* Copying what a sandbox made out of its disk, once all of its processes have ended. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "alcove/base/error.h"

/* Only overlayfs itself can have set these. No other attribute is copied. */
extern const char *const tree_copy_overlay_marks[2];

struct tree_copy_rules {
    /*
     * An overlay's upper folder keeps its owners, modes, whiteouts and marks. Anything else becomes
     * root's, readable by all, and never set-id.
     */
    bool overlay;
    uid_t root_id; /* the host id of the sandbox's root */
    uint64_t most_bytes;
};

/* Copies the folder `name` of `from` durably, as `new_name` in `to`, and gives its size. */
int tree_copy(int from, const char *name, int to, const char *new_name,
              const struct tree_copy_rules *rules, uint64_t *bytes, struct error *err);
