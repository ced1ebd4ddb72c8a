/* What the daemon's first thread does while the others serve. */
#pragma once

#include "alcove/http/server/server.h"
#include "root/command/sd_notify.h"
#include "root/launcher/tls_files.h"

struct main_loop {
    struct service *service;
    struct server *server;
    const struct sd_notify *notify;
    struct porter *porter;
    int signals;  /* a signalfd: SIGHUP reloads the certificate, and the others stop the daemon */
    int launcher; /* its socket */
};

/*
 * Feeds the watchdog until it is told to stop, and then lets runs end for the grace period. Fails
 * as soon as the launcher has died.
 */
int main_loop_run(const struct main_loop *loop, struct error *err);
