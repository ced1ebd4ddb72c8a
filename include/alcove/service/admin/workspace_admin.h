/* Making, changing and deleting workspaces, and changing the company's settings. */
#pragma once

#include "alcove/service/tenancy/resource.h"

extern const struct resource workspace_company_resource, workspace_resource,
    workspace_feature_resource;
