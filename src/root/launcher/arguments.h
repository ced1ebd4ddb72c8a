/* What the launcher's program is started with. */
#pragma once

#include "root/isolation/cgroup.h"

#define LAUNCHER_SOCKET_FD 3
#define LAUNCHER_DISKS_FD 4

enum launcher_argument {
    LAUNCHER_TEMPLATE_DIR = 1,
    LAUNCHER_TLS_CERTIFICATE,
    LAUNCHER_TLS_KEY,
    LAUNCHER_LOG_FORMAT,
    LAUNCHER_CGROUP_VERSION,
    LAUNCHER_CGROUP_NAME,
    LAUNCHER_OWN_CGROUPS,
    LAUNCHER_ARGUMENTS = LAUNCHER_OWN_CGROUPS + CGROUP_CONTROLLERS
};
