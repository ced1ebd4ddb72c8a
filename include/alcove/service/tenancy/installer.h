/* Installer models: the endpoints that a workspace's skills can be installed with. */
#pragma once

#include "alcove/service/tenancy/resource.h"

extern const struct field installer_fields[];
extern const struct resource installer_resource;

/* With defaults and its key. One that is not there is an error in the field `installer_model`. */
json_t *installer_load(const struct service *service, struct db *db, const char *workspace,
                       const char *id, struct error *err);
