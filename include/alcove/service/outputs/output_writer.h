/*
 * Which of a sandbox's runs wrote a file. The kernel does not tell, so it is one that was going on
 * when the file changed, and among several the one whose request points to it most clearly.
 */
#pragma once

#include "alcove/service/runs/run.h"

/* A run that is going on. While it is in a sandbox's list, that list's lock guards it. */
struct author {
    struct author *next;
    struct run *run;
    struct sandbox_listing before; /* /workspace/outputs when it started */
    json_t *words;                 /* of its request; made when they are needed */
    json_t *contested;             /* the paths that a run which has ended was as likely to write */
    bool is_awaited;               /* a file has been left for its end */
};

struct author_guess {
    struct author *author; /* NULL if the file is older than every run */
    bool is_tied;          /* another was as likely */
};

/* Of foreground runs that tie it gives one that is not `ending`, since that may write on. */
struct author_guess author_guess(struct author *all, const struct author *ending,
                                 const struct sandbox_entry *entry);
bool author_is_foreground(const struct author *author);
void author_release(struct author *author);
