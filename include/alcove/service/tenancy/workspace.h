/* The company's settings, its workspaces, and their features. */
#pragma once

#include "alcove/service/tenancy/resource.h"
#include "alcove/service/tenancy/run_rules.h"

#define WORKSPACE_DEFAULT "default"
#define WORKSPACE_MAX_SANDBOXES 4000
#define WORKSPACE_MAX_CAPACITY_MB (1 << 30)
#define WORKSPACE_COMPANY_OWNER VAULT_OWNER("settings")
#define WORKSPACE_OWNER(id) VAULT_OWNER("workspaces", id)

extern const struct field workspace_company_fields[];
extern const struct field workspace_fields[];
extern const struct field workspace_feature_fields[], workspace_capacity_fields[];

/* Sets the switches in `facts` from the stored documents `company`, `workspace` and `features`. */
void workspace_read_switches(const json_t *row, const char *channel, struct run_rules_facts *facts);

/* Fails with `caller_workspace_not_found` unless it exists. */
int workspace_require(struct db *db, const char *id, struct error *err);

/* Open the sealed fields of the company's and of a workspace's stored `document`, in place. */
int workspace_unseal_company(const struct service *service, json_t *document, struct error *err);
int workspace_unseal(const struct service *service, const char *id, json_t *document,
                     struct error *err);
