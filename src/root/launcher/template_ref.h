/*
 * A copy of a disk, such as a snapshot, or a layer of packages keeps its image from being
 * collected: the image's private/pins/ has a link to it, named by its id. A link that dangles
 * counts for nothing.
 */
#pragma once

#include "root/isolation/launcher_job.h"

/* The holder is `id` in `dir`. An image that is gone already is no error. */
int pin_add(const struct host *host, const char *image, int dir, const char *id, struct error *err);
void pin_remove(const struct host *host, const char *id);
