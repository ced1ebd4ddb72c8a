/* The servers inside a local sandbox, reached through sockets that its init makes. */
#pragma once

#include "sandbox/local/local_sandbox.h"

/* Operations of driver_ops. */
json_t *local_ports_list(struct sandbox *sandbox, struct error *err);
int local_ports_connect(struct sandbox *sandbox, uint16_t port, struct error *err);
