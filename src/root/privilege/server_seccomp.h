/* The serving user's seccomp filter. The sandboxes' is in root/isolation/sandbox_seccomp.h. */
#pragma once

#include "alcove/base/error.h"

/* For good, and for every thread. A call that is not allowed then fails with ENOSYS. */
int server_seccomp_load(struct error *err);
/* The same with no socket at all, and with fchdir(), for the process that copies the database. */
int server_seccomp_load_offline(struct error *err);
