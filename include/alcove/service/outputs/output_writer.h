/*
 * Which of a sandbox's runs wrote a file. The kernel does not tell, so it is one that was going on
 * when the file changed, and among several the one whose request points to it most clearly.
 */
#pragma once

#include "alcove/service/runs/run.h"

/* A run that is going on. While it is in a sandbox's list, that list's lock guards it. */
struct output_writer {
    struct output_writer *next;
    struct run *run;
    int64_t began;                 /* monotonic */
    struct sandbox_listing before; /* /workspace/outputs when it started */
    json_t *words;                 /* of its request; made when they are needed */
    json_t *contested;             /* the paths that a run which has ended was as likely to write */
    bool is_awaited;               /* a file has been left for its end */
};

struct output_writer_guess {
    struct output_writer *writer; /* NULL if the file is older than every run */
    bool is_tied;                 /* another was as likely */
};

/* Of foreground runs that tie it gives one that is not `ending`, since that may write on. */
struct output_writer_guess output_writer_guess(struct output_writer *all,
                                               const struct output_writer *ending,
                                               const struct sandbox_entry *entry);
/* Whether its request has each word of the text. */
bool output_writer_mentions(struct output_writer *writer, const char *text);
bool output_writer_is_foreground(const struct output_writer *writer);
void output_writer_release(struct output_writer *writer);
