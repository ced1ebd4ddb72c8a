/*
 * Finds out that a program has used /mnt/data although no run named it. Until that folder is made,
 * it leads to the uploads through one more link, whose time of access shows that a path went
 * through it (Documentation/filesystems/path-lookup.rst in Linux).
 */
#pragma once

#include <stdbool.h>

#define UNNAMED_USE_LINK "/dev/shm/.uploads" /* the disk keeps no times of access */

/* Makes the link, unless it is there. */
void unnamed_use_watch(void);
bool unnamed_use_has_happened(void);
void unnamed_use_forget(void);
