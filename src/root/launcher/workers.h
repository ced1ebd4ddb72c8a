/* The launcher's workers. Each serves one request, and leaves a failure to its caller to report. */
#pragma once

#include "root/isolation/launcher_job.h"

/* Builds a sandbox, serves requests about it, and takes it down. Returns when it is gone. */
int keeper_run(const struct launcher_job *job, struct error *err);
/* Runs an image's warm Python (src/guest/warm.py). Returns only on failure. */
int warm_run(const struct launcher_job *job, struct error *err);
/* Answers with an image's `languages`. */
int languages_find(const struct launcher_job *job, struct error *err);

/* These two answer with `copied`, and take no lock on the disk that they read. */
int disk_ops_make_disk(const struct launcher_job *job, struct error *err);
int disk_ops_make_snapshot(const struct launcher_job *job, struct error *err);
int disk_ops_delete(const struct launcher_job *job, struct error *err);
