/* The launcher's worker for an image's warm Python (src/guest/warm.py). */
#pragma once

#include "root/isolation/launcher_job.h"

/* Returns only on failure. */
int warm_run(const struct launcher_job *job, struct error *err);
