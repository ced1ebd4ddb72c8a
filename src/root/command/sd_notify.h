/* The service manager, if one started the daemon: the datagrams of sd_notify(3). */
#pragma once

#include <stdint.h>

#include "alcove/base/error.h"

struct sd_notify {
    int socket;          /* -1 if there is none */
    int64_t watchdog_ms; /* how often its watchdog is to hear from us; 0 if it has none */
};

/* As root, since the serving user may not be able to reach its socket. */
int sd_notify_connect(struct sd_notify *notify, struct error *err);
/* Such as "READY=1". It never waits for long, and only warns of a failure. */
void sd_notify_send(const struct sd_notify *notify, const char *state);
