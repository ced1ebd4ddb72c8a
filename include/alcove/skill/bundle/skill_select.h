/* Finding the one skill that is meant among those in a source. */
#pragma once

#include "alcove/skill/archive/source.h"

#define CHOICE_MAX 2000

/* Any of these may be NULL. */
struct choice_wish {
    const char *top;    /* the repository's name, if the archive wraps it in one folder */
    const char *folder; /* look only in this one, from the top */
    const char *skill;  /* a name, a folder's name or a path */
    const char *label;  /* what to call the top folder, which has no name of its own */
};

struct choice {
    char *folder;      /* in the source */
    char *folder_name; /* as skillmd_read() takes it */
    const struct toc_entry *manifest;
};

/*
 * `choice` starts as zeros. Where the wish fits several skills or none, it fails, and adds each
 * skill's name, path and description to the array `offers`.
 */
int choice_make(struct source *source, const struct choice_wish *wish, struct choice *choice,
                json_t *offers, struct error *err);
void choice_release(struct choice *choice);

/* The text of a SKILL.md that is loaded. The caller frees it. */
char *choice_read_text(const struct source *source, const struct toc_entry *file, json_t *warnings,
                       struct error *err);
