#include "alcove/service/admin/user.h"
#include "alcove/service/admin/workspace_admin.h"
#include "alcove/service/tenancy/workspace.h"
#include "api/native/resources.h"

static const struct field removal_fields[] = {
    FIELD("conversations", BOOL, "Delete the user's conversations too.", .fallback = "false"),
    FIELD_END,
};

static int remove_user(struct request *request, struct error *err)
{
    return user_remove(request->service, &request->caller, request_param(request, "user"),
                       doc_bool(request->query, "conversations"), err);
}

const struct route workspaces_routes[] = {
    {"GET", "/v1/settings", "getSettings", "Read the company's settings",
     RESOURCES_GET(workspace_company_resource, workspace_company_fields)},
    {"PUT", "/v1/settings", "putSettings", "Replace the company's settings",
     RESOURCES_EDIT(workspace_company_resource, workspace_company_fields)},
    {"PATCH", "/v1/settings", "patchSettings", "Change the company's settings",
     RESOURCES_EDIT(workspace_company_resource, workspace_company_fields)},

    {"GET", "/v1/workspaces", "listWorkspaces", "List the workspaces that the key may see",
     .roles = ROLE_ANY, RESOURCES_LIST(workspace_resource, workspace_fields)},
    {"GET", NATIVE_W, "getWorkspace", "Read a workspace", .roles = ROLE_ANY,
     RESOURCES_GET(workspace_resource, workspace_fields)},
    {"PUT", NATIVE_W, "putWorkspace", "Make or replace a workspace, with a key that spans them all",
     .roles = ROLE_BACKEND, .any_workspace = true, .statuses = {200, 201},
     RESOURCES_EDIT(workspace_resource, workspace_fields)},
    {"PATCH", NATIVE_W, "patchWorkspace", "Change a workspace, with a key that spans them all",
     .roles = ROLE_BACKEND, RESOURCES_EDIT(workspace_resource, workspace_fields)},
    {"DELETE", NATIVE_W, "deleteWorkspace", "Delete a workspace and all its data but the audit",
     RESOURCES_DELETE(workspace_resource)},
    {"DELETE", NATIVE_W "/users/{user}", "removeUser",
     "Remove a user's keys, secrets and links, and end their work", .roles = ROLE_BACKEND,
     .query = removal_fields, .statuses = {204}, .handler = remove_user},

    {"GET", NATIVE_W "/features", "getFeatures", "Read a workspace's features", .roles = ROLE_ANY,
     RESOURCES_GET(workspace_feature_resource, workspace_feature_fields)},
    {"PUT", NATIVE_W "/features", "putFeatures", "Replace a workspace's features",
     .roles = ROLE_WORKSPACE_ADMIN,
     RESOURCES_EDIT(workspace_feature_resource, workspace_feature_fields)},
    {"PATCH", NATIVE_W "/features", "patchFeatures", "Change a workspace's features",
     .roles = ROLE_WORKSPACE_ADMIN,
     RESOURCES_EDIT(workspace_feature_resource, workspace_feature_fields)},
    {0},
};
