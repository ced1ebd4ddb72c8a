/* A repository's archive lacks its git submodules, and only .gitmodules tells of them. */
#pragma once

#include "alcove/skill/archive/source.h"

/* Marks the .gitmodules that bear on a skill's folder as wanted. */
void submodules_want(struct source *source, const char *folder);
/* After source_load(): warns of each submodule in the folder that has no files. */
int submodules_warn(struct source *source, const char *folder, struct error *err);
