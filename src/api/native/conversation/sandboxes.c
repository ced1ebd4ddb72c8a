/* Sandboxes themselves: their state, and what system administrators see of them. */
#include "alcove/service/lifecycle/slot_control.h"
#include "alcove/service/slots/slot_list.h"
#include "api/native/conversation/conversations.h"

static const struct field pool_fields[] = {
    FIELD("size", INT, "How many sandboxes are kept ready."),
    FIELD("ready", INT, "Those that are, for the system default, warm Python included."),
    FIELD("ready_for_others", INT, "Those for other templates and limits in recent use."),
    FIELD_END,
};

static const struct field status_fields[] = {
    FIELD("cgroups", ENUM, "The kind that the host has.", .choices = FIELD_CHOICES("v1", "v2")),
    FIELD("config_types", LIST, "Those that configurations may have.", .item = FIELD_ITEM(STRING)),
    FIELD("pool", OBJECT, "The sandboxes that wait for a conversation.", .fields = pool_fields),
    FIELD("capacity", OBJECT, "The host's.", .fields = slot_list_capacity_fields),
    FIELD_END_AS("Status"),
};

static const struct field filter_fields[] = {
    FIELD("workspace", ID, "Only this workspace's."),
    FIELD("state", ENUM, "Only those in this state.",
          .choices = FIELD_CHOICES("none", "running", "paused", "stopped")),
    FIELD_END,
};

static int get_status(struct request *request, struct error *err)
{
    struct driver *driver = request->service->driver;
    json_t *capacity = slot_list_capacity(request->service, NULL, err);
    json_t *status = capacity ? driver->ops->status(driver) : NULL;

    json_object_set_new(status, "capacity", capacity);
    return reply_json(request, 200, status);
}

static int get_capacity(struct request *request, struct error *err)
{
    return reply_json(request, 200,
                      slot_list_capacity(request->service, request->caller.workspace, err));
}

static int list_sandboxes(struct request *request, struct error *err)
{
    return reply_page(request,
                      slot_list_sandboxes(request->service, request->query, &request->page, err));
}

static int change_state(struct request *request, struct error *err)
{
    if (slot_control_apply(request->service, &request->caller, request->conversation,
                           request->route->variant, err) < 0)
        return -1;
    return conversations_reply(request, request->conversation->id, 200, err);
}

const struct route sandboxes_routes[] = {
    {"GET", "/v1/status", "getStatus", "How the daemon stands", .reply = status_fields,
     .handler = get_status},
    {"GET", "/v1/sandboxes", "listSandboxes", "List all sandboxes, with what they use",
     .query = filter_fields, .reply = slot_list_sandbox_fields, .paged = true,
     .handler = list_sandboxes},
    {"GET", NATIVE_W "/capacity", "getCapacity", "What a workspace uses, and its limits",
     .reply = slot_list_capacity_fields, .handler = get_capacity},
    {"POST", NATIVE_C "/pause", "pause", "Freeze the sandbox, with its memory and programs",
     NATIVE_C_READ, .reply = conversation_fields, .variant = SLOT_CONTROL_PAUSE,
     .handler = change_state},
    {"POST", NATIVE_C "/resume", "resume", "Wake the sandbox ahead of the next call", NATIVE_C_READ,
     .reply = conversation_fields, .variant = SLOT_CONTROL_RESUME, .handler = change_state},
    {"POST", NATIVE_C "/stop", "stop", "End the sandbox's programs, and keep its disk",
     NATIVE_C_READ, .reply = conversation_fields, .variant = SLOT_CONTROL_STOP,
     .handler = change_state},
    {0},
};
