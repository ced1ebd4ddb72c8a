/* The confinement of the child that unpacks an archive from outside. */
#pragma once

#include "alcove/base/error.h"

/*
 * For work under pidns_child_run(). Leaves the process with its directory as its root, no network,
 * no descriptor but its input and its report, and the capabilities and system calls that make
 * files.
 */
int unpack_confine(struct error *err);
