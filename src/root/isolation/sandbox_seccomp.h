/* The seccomp filter of sandboxed code. */
#pragma once

#include "alcove/base/error.h"

/* Gives a sealed file that holds the program, an array of struct sock_filter. */
int sandbox_seccomp_compile(struct error *err);
