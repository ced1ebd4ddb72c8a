#include "alcove/service/tenancy/installer.h"
#include "api/native/resources.h"

#define MODELS NATIVE_W "/installer-models"
#define MODEL MODELS "/{installer_model}"

const struct route installers_routes[] = {
    {"GET", MODELS, "listInstallerModels",
     "List the installer models; workspace administrators see only `id`",
     .roles = ROLE_WORKSPACE_ADMIN, RESOURCES_LIST(installer_resource, installer_fields)},
    {"GET", MODEL, "getInstallerModel", "Read an installer model",
     RESOURCES_GET(installer_resource, installer_fields)},
    {"PUT", MODEL, "putInstallerModel", "Make or replace an installer model",
     .statuses = {200, 201}, RESOURCES_EDIT(installer_resource, installer_fields)},
    {"PATCH", MODEL, "patchInstallerModel", "Change an installer model",
     RESOURCES_EDIT(installer_resource, installer_fields)},
    {"DELETE", MODEL, "deleteInstallerModel", "Delete an installer model",
     RESOURCES_DELETE(installer_resource)},
    {0},
};
