/* The driver whose sandboxes the launcher builds on this host. */
#pragma once

#include "alcove/gateway/gateway.h"
#include "alcove/launcher/launcher.h"
#include "alcove/sandbox/driver.h"

/*
 * Keeps `pool_size` sandboxes ready for `usual`, a configuration or NULL, and for those in recent
 * use. The launcher and the gateway must outlive the driver.
 */
struct driver *local_start(const struct launcher *launcher, struct gateway *gateway,
                           unsigned pool_size, const json_t *usual, struct error *err);
