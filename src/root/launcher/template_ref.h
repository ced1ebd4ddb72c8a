/*
 * A copy of a disk, such as a snapshot, or a layer of packages keeps its image from being
 * collected: the image's private/pins/ has a link to it, named by its id. A link that dangles
 * counts for nothing.
 */
#pragma once

#include "root/isolation/launcher_job.h"

/* What refers to it is `id` in `dir`. An image that is gone already is no error. */
int template_ref_add(const struct launcher_shared *shared, const char *image, int dir,
                     const char *id, struct error *err);
void template_ref_remove(const struct launcher_shared *shared, const char *id);
