/*
 * The links of base/folder_alias.h. A template or code may have put something at such a path: that
 * stays, unless it is an empty folder. A failure, as on a full disk, only leaves a link out.
 */
#pragma once

#include "guest/guest.h"

/* Makes those that are missing. /mnt/data leads to the uploads while its own place is not there. */
void alias_links_make(const struct guest *guest);
/* Before a run. Makes `ls -l`, `find` and `du` take these links for folders, if it needs that. */
void alias_links_wrap_commands(const char *text);
bool alias_links_are_named(const char *text);
