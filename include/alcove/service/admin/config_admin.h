/* Making, changing and deleting configurations. */
#pragma once

#include "alcove/service/tenancy/resource.h"

extern const struct field config_admin_fields[];
extern const struct resource config_admin_resource;

/*
 * A page of the conversations that hold a sandbox of an effective configuration, with the `agents`
 * that use it. `is_fallback`: those with none chosen do too.
 */
json_t *config_admin_instances(struct db *db, const char *workspace, const struct config *config,
                               bool is_fallback, const struct page *page, struct error *err);
/* The templates that a configuration could name, were the call's input merged into it. */
json_t *config_admin_templates(struct resource_call *call, struct error *err);
