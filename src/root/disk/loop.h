/* Loop devices. */
#pragma once

#include "alcove/base/error.h"

#define LOOP_PATH_SIZE 32

/* Gives a descriptor to a device backed by `file`. It detaches itself when its last user goes. */
int loop_attach(int file, char path[LOOP_PATH_SIZE], struct error *err);
