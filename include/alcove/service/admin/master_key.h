/* The master key as administrators know it, and the daemon's own secret that it protects. */
#pragma once

#include "alcove/service/core/caller.h"
#include "alcove/service/core/service.h"

extern const struct field master_key_fields[];

int master_key_rotate(struct service *service, const struct caller *caller, struct error *err);
/* Deletes every secret, and the record of the key. The daemon must not be running. */
int master_key_forget(struct db *db, struct error *err);

/* The gateway's certificate authority in PEM, as a JSON string. It is made at the first start. */
json_t *master_key_load_authority(struct service *service, struct error *err);
