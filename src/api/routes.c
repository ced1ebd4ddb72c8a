#include "alcove/api/routes.h"

#include "alcove/http/server/openapi.h"
#include "api/e2b/e2b.h"
#include "api/mcp/mcp.h"
#include "api/native/native.h"

static int get_openapi(struct request *request, struct error *err)
{
    (void)err;
    return reply_json(request, 200, api_openapi());
}

static const struct route openapi_routes[] = {
    {"GET", "/openapi.json", "getOpenApi", "This document", .open = true,
     .media = FIELD_CHOICES("application/json"), .handler = get_openapi},
    {0},
};

/* clang-format off */
const struct route *const api_routes[] = {
    health_routes,
    openapi_routes,
    metrics_routes,
    keys_routes,
    sessions_routes,
    pages_routes,
    master_key_routes,
    workspaces_routes,
    configs_routes,
    agents_routes,
    installers_routes,
    skills_routes,
    installations_routes,
    available_skills_routes,
    dry_run_routes,
    audit_routes,
    conversations_routes,
    runs_routes,
    attachments_routes,
    files_routes,
    sandboxes_routes,
    snapshots_routes,
    contexts_routes,
    links_routes,
    terminals_routes,
   
    desktop_routes,
    network_routes,
    secrets_routes,
    tools_routes,
    mcp_routes,
    e2b_template_routes,
    e2b_unsupported_routes,
    e2b_sandbox_routes,
    e2b_snapshot_routes,
    e2b_process_routes,
    e2b_filesystem_routes,
    e2b_content_routes,
    e2b_code_routes,
    NULL,
};
/* clang-format on */

json_t *api_openapi(void)
{
    return openapi_document(api_routes, "1");
}
