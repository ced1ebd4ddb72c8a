/* Starting and stopping the launcher, the part of the daemon that stays root. */
#pragma once

#include <sys/types.h>

#include "alcove/base/error.h"

struct launcher {
    pid_t pid;
    int socket;          /* takes wire_launcher_request; the launcher ends when it is closed */
    int disks;           /* lets the server list disks and see their sizes, not open them */
    int layers;          /* the same for layers */
    int templates;       /* the template cache */
    const char *cgroups; /* "v1" or "v2" */
};

struct launcher_params {
    int state_dir;
    const char *template_dir;
    const char *tls_certificate, *tls_key; /* the paths for WIRE_OPEN_TLS, or NULL */
};

#define LAUNCHER_NONE ((struct launcher){.socket = -1, .disks = -1, .layers = -1, .templates = -1})

/*
 * Forks the launcher and waits until it is ready. The caller is root and has one thread. Where it
 * shares its cgroup with other processes, this runs the program again in a systemd scope instead.
 */
int launcher_start(const struct launcher_params *params, struct launcher *launcher,
                   struct error *err);
/* Waits until the launcher has taken every sandbox down, or has died. */
void launcher_stop(struct launcher *launcher);
