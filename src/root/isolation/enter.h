/* Turning a new process into a sandbox's init. */
#pragma once

#include "root/isolation/launcher_job.h"

struct enter_plan {
    const struct launcher_job *job;
    int control;    /* gets a wire_reply with the mounts; stays open as init's control socket */
    int keeper_end; /* the other end of it */
};

/* For userns_spawn(); the argument is an enter_plan. Never returns. */
void enter_sandbox(void *argument);

/* Makes the mounts from mounts_build() the caller's whole file system. */
int enter_root(const struct msg_fds *parts, uint32_t shm_mb, struct error *err);
/* Moves `keep` to descriptors 3 and up, puts /dev/null on 0 to 2, and lets exec close the rest. */
int enter_close_descriptors(const struct msg_fds *keep, struct error *err);
