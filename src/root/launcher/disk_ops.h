/* The launcher's requests that copy and delete disks and snapshots. Each runs in a worker. */
#pragma once

#include "root/isolation/launcher_job.h"

/* These two answer with `copied`, and take no lock on the disk that they read. */
int disk_ops_make_disk(const struct launcher_job *job, struct error *err);
int disk_ops_make_snapshot(const struct launcher_job *job, struct error *err);
int disk_ops_delete(const struct launcher_job *job, struct error *err);
