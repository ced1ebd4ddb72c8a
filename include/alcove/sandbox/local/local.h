/* The driver whose sandboxes the launcher builds on this host. */
#pragma once

#include "alcove/gateway/proxy/gateway.h"
#include "alcove/root/launcher/launcher.h"
#include "alcove/sandbox/driver.h"

#define LOCAL_TYPE "local"

/* Refuses a configuration of this type that makes no sense for it. */
int local_check_settings(const json_t *config, struct error *err);

/*
 * Keeps `pool_size` sandboxes ready for `usual`, a configuration or NULL, and for those in recent
 * use. The launcher and the gateway must outlive the driver.
 */
struct driver *local_start(const struct launcher *launcher, struct gateway *gateway,
                           unsigned pool_size, const struct config *usual, struct error *err);
