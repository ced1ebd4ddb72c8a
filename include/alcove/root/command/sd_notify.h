/* The service manager, if one started the daemon: the datagrams of sd_notify(3). */
#pragma once

#include <stdint.h>

#include "alcove/base/error.h"

struct manager {
    int socket;      /* -1 if there is none */
    int64_t beat_ms; /* how often its watchdog is to hear from us; 0 if it has none */
};

/* As root, since the serving user may not be able to reach its socket. */
int manager_connect(struct manager *manager, struct error *err);
/* Such as "READY=1". It never waits for long, and only warns of a failure. */
void manager_tell(const struct manager *manager, const char *state);
