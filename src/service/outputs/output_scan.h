/* One scan of /workspace/outputs and /mnt/data, which makes artifacts of new, finished files. */
#pragma once

#include "alcove/service/outputs/output_writer.h"

#define OUTPUT_SCAN_MAX_SEEN 20000 /* files and folders */

/* What it takes of the files that a run which is still going on is likely to have written. */
enum output_scan_trigger {
    OUTPUT_SCAN_RUN_START, /* none */
    OUTPUT_SCAN_RUN_END,   /* those of `writer` */
    OUTPUT_SCAN_TOOL,      /* `only`, and no other file at all */
    /* From here on, the caller holds the slot's lock. */
    OUTPUT_SCAN_LISTING,  /* none */
    OUTPUT_SCAN_TURN_END, /* those of background runs */
    OUTPUT_SCAN_PAUSE,    /* all */
    OUTPUT_SCAN_LAST      /* all, and open files too: their writers are about to end */
};

struct output_scan {
    struct service *service;
    const char *workspace;
    int64_t conversation;
    int64_t used_at; /* the last use of its sandbox, since the epoch */
    int (*find_room)(const struct output_scan *scan, int64_t bytes, struct error *err);
    struct sandbox *sandbox;
    enum output_scan_trigger trigger;
    struct output_writer
        *writer; /* joins the sandbox's list at a run's start, and leaves it at the end */
    const char *only;
    const char *turn;    /* for the artifacts that no run gives one; or NULL */
    int64_t spare_bytes; /* by which they may pass the workspace's share, as a disk is going */

    /* What its files share while it runs. */
    struct mask *mask;
    uint64_t taken_bytes;
    bool nearby; /* blobs go to this host, and the object store is not waited for */

    /* What came of it. */
    json_t *items, *notices;
    struct error failure; /* why a file was not kept; the code is empty if all were */
    bool is_complete;     /* nothing is left that a later scan could deliver */
    bool is_over_limit;   /* there were more than one scan takes */
};

/* Fails if it could not list the folder, or could not record what it found. */
int output_scan_run(struct output_scan *scan, struct error *err);
void output_scan_release(struct output_scan *scan);
#define AUTO_OUTPUT_SCAN __attribute__((cleanup(output_scan_release)))

/* Takes a run out of the sandbox's list, if it is there. */
void output_scan_drop_writer(struct sandbox *sandbox, struct output_writer *writer);
