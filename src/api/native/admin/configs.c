#include "alcove/sandbox/remote/remote.h"
#include "alcove/service/admin/config_admin.h"
#include "alcove/service/admin/config_verify.h"
#include "alcove/service/admin/node_abandon.h"
#include "alcove/service/tenancy/config.h"
#include "api/native/resources.h"

static const struct field instance_fields[] = {
    FIELD("conversation", ID, "A conversation that holds a sandbox of it."),
    FIELD("user", ID, "Its owner.", .flags = FIELD_NULLABLE),
    FIELD("agent", ID, "Its agent.", .flags = FIELD_NULLABLE),
    FIELD("state", ENUM, "Of the sandbox.",
          .choices = FIELD_CHOICES("running", "paused", "stopped")),
    FIELD_END,
};

static const struct field instances_fields[] = {
    FIELD("items", LIST, "The conversations.",
          .item = FIELD_ITEM(OBJECT, .fields = instance_fields)),
    FIELD("next_cursor", STRING, "For the next page of them.", .flags = FIELD_NULLABLE),
    FIELD("agents", LIST, "The agents that use it.", .item = FIELD_ITEM(ID), .max = 1 << 20),
    FIELD_END_AS("Instances"),
};

static const struct field template_fields[] = {
    FIELD("name", STRING, "For a configuration's `template`."),
    FIELD("about", STRING, "What it has installed.", .max = 1 << 15, .flags = FIELD_NULLABLE),
    FIELD_END_AS("Template"),
};

static const struct field templates_fields[] = {
    NATIVE_WHOLE_LIST("By name.", template_fields),
    FIELD_END,
};

static const struct field draft_fields[] = {
    FIELD("type", ENUM, "In place of the stored one.", .choices = FIELD_CHOICES("local", "e2b")),
    FIELD("connection", OBJECT, "Merged into the stored one, if there is one.",
          .fields = remote_connection_fields, .flags = FIELD_OPTIONAL),
    FIELD_END_AS("ConfigDraft"),
};

static struct config *load(const struct request *request, struct error *err)
{
    struct reference which = {.id = request_param(request, "config")};
    struct config *config = NULL;

    if (config_load(request->service, request->db, request->caller.workspace, which, &config,
                    err) == 0)
        error_fill(err, ERROR_NOT_FOUND, "config_not_found", "there is no config \"%s\"", which.id);
    return config;
}

static int run_verification(struct request *request, struct error *err)
{
    AUTO_CONFIG struct config *config = load(request, err);
    bool fully = request->route->variant;

    if (!config)
        return -1;
    return reply_json(request, 200,
                      config_verify(request->service, &request->caller, config, fully,
                                    doc_text(request->body, "url")));
}

static int abandon(struct request *request, struct error *err)
{
    AUTO_CONFIG struct config *config = load(request, err);

    if (!config)
        return -1;
    return reply_json(request, 200,
                      node_abandon(request->service, &request->caller, config,
                                   doc_text(request->body, "conversation"), err));
}

static int list_instances(struct request *request, struct error *err)
{
    AUTO_CONFIG struct config *config = load(request, err);
    bool is_fallback = config && config->serial == 0 &&
                       doc_bool(request->service->options, "system_default.agents_fall_back");
    struct page page;

    if (!config || page_read(request->query, &page, err) < 0)
        return -1;
    return reply_json(request, 200,
                      config_admin_instances(request->db, request->caller.workspace, config,
                                             is_fallback, &page, err));
}

static int list_own_templates(struct request *request, struct error *err)
{
    struct driver *driver = request->service->driver;

    return reply_list(request, driver->ops->templates(driver, NULL, err));
}

static int list_templates(struct request *request, struct error *err)
{
    struct resource_call call = resources_call(request, request_param(request, "config"));

    return reply_list(request, config_admin_templates(&call, err));
}

#define CONFIG NATIVE_W "/configs/{config}"

const struct route configs_routes[] = {
    {"GET", NATIVE_W "/configs", "listConfigs",
     "List the configurations; all but system administrators see only `id` and `name`",
     .roles = ROLE_ANY, RESOURCES_LIST(config_admin_resource, config_admin_fields)},
    {"GET", CONFIG, "getConfig",
     "Read a configuration; all but system administrators see only `id` and `name`",
     .roles = ROLE_ANY, RESOURCES_GET(config_admin_resource, config_admin_fields)},
    {"PUT", CONFIG, "putConfig", "Make or replace a configuration", .statuses = {200, 201},
     RESOURCES_EDIT(config_admin_resource, config_admin_fields)},
    {"PATCH", CONFIG, "patchConfig", "Change a configuration",
     RESOURCES_EDIT(config_admin_resource, config_admin_fields)},
    {"DELETE", CONFIG, "deleteConfig", "Delete a configuration",
     RESOURCES_DELETE(config_admin_resource)},
    {"GET", "/v1/templates", "listTemplates", "List the templates on this host",
     .reply = templates_fields, .handler = list_own_templates},
    {"POST", CONFIG "/templates", "listConfigTemplates",
     "List the templates that it could name; it need not be saved yet", .body = draft_fields,
     .is_draft = true, .reply = templates_fields, .handler = list_templates},
    {"POST", CONFIG "/test", "testConfig", "See whether its driver answers",
     .reply = config_verify_fields, .handler = run_verification},
    {"POST", CONFIG "/verify", "verifyConfig",
     "Make a throwaway sandbox, run a script, check outbound access, and delete it",
     .body = config_verify_request_fields, .reply = config_verify_fields, .variant = true,
     .handler = run_verification},
    {"POST", CONFIG "/abandon", "abandonOldNodes",
     "Give up the files on nodes that it has left and that don't answer",
     .body = node_abandon_request_fields, .reply = node_abandon_fields, .handler = abandon},
    {"GET", CONFIG "/instances", "listInstances",
     "List the conversations that hold a sandbox of it, and the agents that use it",
     .query = page_fields, .reply = instances_fields, .handler = list_instances},
    {0},
};
