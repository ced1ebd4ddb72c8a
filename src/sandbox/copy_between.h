/* Copying a folder from one sandbox to another, of any two drivers. */
#pragma once

#include "alcove/sandbox/driver.h"

/* The folder must exist in both. What `to` has there under the same names is replaced. */
int copy_between_folder(struct sandbox *from, struct sandbox *to, const char *folder,
                        struct error *err);
