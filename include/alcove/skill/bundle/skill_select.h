/* Finding the one skill that is meant among those in a source. */
#pragma once

#include "alcove/skill/archive/source.h"

#define SKILL_SELECT_MAX 2000

/* Any of these may be NULL. */
struct skill_select_params {
    const char *top;    /* the repository's name, if the archive wraps it in one folder */
    const char *folder; /* look only in this one, from the top */
    const char *skill;  /* a name, a folder's name or a path */
    const char *label;  /* what to call the top folder, which has no name of its own */
};

struct skill_choice {
    char *folder;      /* in the source */
    char *folder_name; /* as skillmd_read() takes it */
    const struct archive_index_entry *manifest;
};

/*
 * `choice` starts as zeros. Where `params` fits several skills or none, it fails, and adds each
 * skill's name, path and description to the array `offers`.
 */
int skill_select_make(struct source *source, const struct skill_select_params *params,
                      struct skill_choice *choice, json_t *offers, struct error *err);
void skill_select_release(struct skill_choice *choice);

/* The text of a SKILL.md that is loaded. The caller frees it. */
char *skill_select_read_text(const struct source *source, const struct archive_index_entry *file,
                             json_t *warnings, struct error *err);
