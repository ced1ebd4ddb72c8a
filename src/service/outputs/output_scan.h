/* One look at a sandbox's /workspace/outputs, which makes artifacts of what is new and finished. */
#pragma once

#include "alcove/service/lifecycle/slot.h"
#include "alcove/service/outputs/output_writer.h"

#define COLLECTION_MAX_SEEN 20000 /* files and folders */

/* What it takes of the files that a run which is still going on is likely to have written. */
enum collection_occasion {
    COLLECTION_RUN_START, /* none */
    COLLECTION_RUN_END,   /* those of `author` */
    COLLECTION_TOOL,      /* `only`, and no other file at all */
    /* From here on, the caller holds the computer's lock. */
    COLLECTION_LISTING,  /* none */
    COLLECTION_TURN_END, /* those of background runs */
    COLLECTION_PAUSE,    /* all */
    COLLECTION_LAST      /* all, and open files too: their writers are about to end */
};

struct collection {
    struct computer *computer;
    struct sandbox *sandbox;
    enum collection_occasion occasion;
    struct author *author; /* joins the sandbox's list at a run's start, and leaves it at the end */
    const char *only;
    const char *turn;    /* for the artifacts that no run gives one; or NULL */
    int64_t spare_bytes; /* by which they may pass the workspace's share, as a disk is going */

    /* What came of it. */
    json_t *items, *notices;
    struct error failure; /* why a file was not kept; the code is empty if all were */
    bool is_complete;     /* nothing is left that a later look could deliver */
    bool is_over_limit;   /* there were more than one look takes */
};

/* Fails if it could not look, or could not record what it found. */
int collection_run(struct collection *collection, struct error *err);
void collection_release(struct collection *collection);
#define AUTO_COLLECTION __attribute__((cleanup(collection_release)))

/* Takes a run out of the sandbox's list, if it is there. */
void collection_drop_author(struct sandbox *sandbox, struct author *author);
