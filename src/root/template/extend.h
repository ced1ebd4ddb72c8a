/*
 * A template that extends another is built as the upper folder of an overlay, and then gets a hard
 * link to each file of the other that it left alone. So every image is a whole tree, which needs no
 * other, and takes the space of its folders and of what it changed.
 */
#pragma once

#include <stdint.h>

#include "alcove/base/error.h"

/* The overlay must be unmounted. Gives the size of all in `upper` that is not shared. */
int extend_with_parent(int upper, int parent, int64_t *added_bytes, struct error *err);
