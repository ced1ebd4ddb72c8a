/* A conversation as a resource: reading, listing, PUT, PATCH and DELETE. */
#pragma once

#include "alcove/base/error.h"
#include "alcove/schema/field.h"
#include "alcove/service/tenancy/resource.h"

/* The listing takes `user` and `state`. */
extern const struct resource conversation_resource;

/* Deletes the rows. After the commit, lifecycle_end_deleted() frees what they stood for. */
int conversation_delete_users(struct db *tx, const char *workspace, const char *user,
                              struct error *err);
/* That, as a resource's `removed`. */
int conversation_free_deleted(const struct resource_call *call, struct error *err);
