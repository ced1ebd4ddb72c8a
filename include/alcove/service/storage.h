/* Where attachments, artifacts and persistent workspaces are kept: the [storage] options. */
#pragma once

#include "alcove/service/service.h"

extern const struct field storage_fields[];

/*
 * Sets the service's `blobs` and `workspaces`, and takes `workspace_dir`. `service->ca_pem` is
 * trusted beside the host's authorities.
 */
int storage_open(struct service *service, int workspace_dir, struct error *err);
