/* The driver whose sandboxes are on a service that speaks E2B's protocol. */
#pragma once

#include "alcove/sandbox/driver.h"
#include "alcove/sandbox/node/node_settings.h"

struct driver *remote_start(const struct remote_options *options, struct error *err);
