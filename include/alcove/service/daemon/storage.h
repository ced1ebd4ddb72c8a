/* Where attachments, artifacts and persistent workspaces are kept: the [storage] options. */
#pragma once

#include "alcove/service/core/service.h"
#include "alcove/store/blob/blob_router.h"

extern const struct field storage_fields[];

/* These take all the daemon's options. The first finds what the table can't tell line by line. */
int storage_check_options(const json_t *options, struct error *err);
/* The buckets that they name, for the caller to free. */
void storage_make_buckets(const json_t *options, const char *ca_pem,
                          struct s3 *buckets[BLOB_ROUTER_BUCKETS]);
/* Writes, reads and deletes a small object in each bucket. Gives how many there are. */
int storage_try(const json_t *options, const char *ca_pem, struct error *err);

/*
 * Sets the service's `blobs` and `archives`, and takes `workspace_dir`. `service->ca_pem` is
 * trusted beside the host's authorities.
 */
int storage_open(struct service *service, int workspace_dir, struct error *err);
