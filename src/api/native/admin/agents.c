#include "alcove/service/tenancy/agent.h"
#include "api/native/resources.h"

#define AGENT NATIVE_W "/agents/{agent}"
#define MANAGERS (ROLE_WORKSPACE_ADMIN | ROLE_BACKEND)

const struct route agents_routes[] = {
    {"GET", NATIVE_W "/agents", "listAgents", "List the agents", .roles = MANAGERS,
     RESOURCES_LIST(agent_resource, agent_fields)},
    {"GET", AGENT, "getAgent", "Read an agent", .roles = MANAGERS,
     RESOURCES_GET(agent_resource, agent_fields)},
    {"PUT", AGENT, "putAgent", "Make or replace an agent", .roles = MANAGERS,
     .statuses = {200, 201}, RESOURCES_EDIT(agent_resource, agent_fields)},
    {"PATCH", AGENT, "patchAgent", "Change an agent", .roles = MANAGERS,
     RESOURCES_EDIT(agent_resource, agent_fields)},
    {"DELETE", AGENT, "deleteAgent", "Delete an agent", .roles = MANAGERS,
     RESOURCES_DELETE(agent_resource)},
    {0},
};
