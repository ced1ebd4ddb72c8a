/* The serving process's seccomp filter. The sandboxes have another, in
 * root/isolation/sandbox_seccomp.h. */
#pragma once

#include "alcove/base/error.h"

/* For good, and for every thread. A call that is not allowed then fails with ENOSYS. */
int server_seccomp_load(struct error *err);
