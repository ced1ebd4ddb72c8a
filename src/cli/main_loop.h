/* What the daemon's first thread does while the others serve. */
#pragma once

#include "alcove/cli/cli.h"
#include "alcove/http/server/server.h"

struct main_loop {
    struct service *service;
    struct server *server;
    const struct cli_serve_params *params;
};

/*
 * Feeds the watchdog until it is told to stop, and then lets runs end for the grace period. Fails
 * as soon as the launcher has died.
 */
int main_loop_run(const struct main_loop *loop, struct error *err);
