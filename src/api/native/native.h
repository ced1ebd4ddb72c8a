/* Alcove's own API: a table of routes for each resource, all listed in ../routes.c. */
#pragma once

#include "alcove/http/handler/reply.h"

#define NATIVE_W "/v1/workspaces/{workspace}"
#define NATIVE_C NATIVE_W "/conversations/{conversation}"
/* The members of a route whose target is that conversation. */
#define NATIVE_C_READ .roles = ROLE_ANY, .target = ROUTE_READ_CONVERSATION
#define NATIVE_C_USE .roles = ROLE_ANY, .target = ROUTE_USE_CONVERSATION
#define NATIVE_C_MANAGE .roles = ROLE_ANY, .target = ROUTE_MANAGE_CONVERSATION
/* The fields of what reply_list() gives. */
#define NATIVE_WHOLE_LIST(help, table)                                         \
    FIELD("items", LIST, help, .item = FIELD_ITEM(OBJECT, .fields = (table))), \
        FIELD("next_cursor", STRING, "Always null.", .flags = FIELD_NULLABLE)

extern const struct route health_routes[];
extern const struct route metrics_routes[];
extern const struct route keys_routes[];
extern const struct route sessions_routes[];
extern const struct route pages_routes[];
extern const struct route master_key_routes[];
extern const struct route workspaces_routes[];
extern const struct route configs_routes[];
extern const struct route agents_routes[];
extern const struct route installers_routes[];
extern const struct route skills_routes[];
extern const struct route installations_routes[];
extern const struct route available_skills_routes[];
extern const struct route dry_run_routes[];
extern const struct route audit_routes[];
extern const struct route conversations_routes[];
extern const struct route runs_routes[];
extern const struct route attachments_routes[];
extern const struct route files_routes[];
extern const struct route sandboxes_routes[];
extern const struct route snapshots_routes[];
extern const struct route contexts_routes[];
extern const struct route links_routes[];
extern const struct route terminals_routes[];
extern const struct route desktop_routes[];
extern const struct route network_routes[];
extern const struct route secrets_routes[];
extern const struct route tools_routes[];
