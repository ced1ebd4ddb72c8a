/* The launcher's worker for one sandbox: builds it, serves requests about it, and takes it down. */
#pragma once

#include "root/isolation/launcher_job.h"

/* Returns when the sandbox is gone. A failure has not been reported on the channel yet. */
int keeper_run(const struct launcher_job *job, struct error *err);
