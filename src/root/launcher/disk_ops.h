/* The launcher's requests that copy and delete disks and snapshots. Each runs in a worker. */
#pragma once

#include "root/isolation/launcher_job.h"

/* These two answer with `copied`, and take no lock on the disk that they read. */
int copies_make_disk(const struct job *job, struct error *err);
int copies_make_snapshot(const struct job *job, struct error *err);
int copies_delete(const struct job *job, struct error *err);
