/* What the launcher prepares once, and each of its workers inherits. */
#pragma once

#include "alcove/wire.h"
#include "root/isolation/cgroup.h"

/* Shared by all daemons of a host: the id ranges' lock file, and empty folders to mount on. */
#define LAUNCHER_RUN_DIR "/run/alcove"

struct launcher_shared {
    struct cgroup_tree cgroups;
    int disks;
    int layers;
    int templates;
    int ranges;                          /* the lock file */
    int filter;                          /* the compiled seccomp filter, sealed */
    int init;                            /* the init program, sealed */
    const char *tls_paths[WIRE_TLS_FDS]; /* empty without TLS */
};

/* One request, in the worker that serves it. */
struct launcher_job {
    const struct launcher_shared *shared;
    struct wire_launcher_request request;
    int channel;
    int image;         /* the image's folder, if the request names one */
    int parent_userns; /* that image's user namespace, the parent of its sandboxes' own */
};
