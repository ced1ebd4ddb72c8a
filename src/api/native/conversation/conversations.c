#include "api/native/conversation/conversations.h"

#include "alcove/service/execution/turn.h"
#include "alcove/service/lifecycle/conversation_admin.h"
#include "alcove/service/lifecycle/output_delivery.h"
#include "alcove/service/outputs/artifact.h"
#include "api/native/resources.h"

static const struct field filter_fields[] = {
    FIELD("user", ID, "Only this user's."),
    FIELD("state", ENUM, "Only those whose sandbox is in this state.",
          .choices = FIELD_CHOICES("none", "running", "paused", "stopped")),
    FIELD_END,
};

static const struct field ended_turn_fields[] = {
    FIELD_INCLUDE(turn_fields),
    FIELD("artifacts", LIST, "Those that no reply has had yet.",
          .item = FIELD_ITEM(OBJECT, .fields = artifact_fields)),
    FIELD_END_AS("EndedTurn"),
};

int conversations_reply(struct request *request, const char *id, int status, struct error *err)
{
    struct resource_call call = resources_call(request, id);
    json_t *shown = resource_get(&conversation_resource, &call, err);

    /* It was there when the call began. */
    if (!shown && err->kind == ERROR_NOT_FOUND)
        return conversation_gone(err);
    return reply_json(request, status, shown);
}

static ssize_t read_blob(void *context, void *bytes, size_t size, struct error *err)
{
    struct blob *blob = context;

    return blob->ops->read(blob, bytes, size, err);
}

static void release_blob(void *blob)
{
    blob_close(blob);
}

int conversations_reply_blob(struct request *request, struct blob *blob, const char *name,
                             const char *media_type, struct error *err)
{
    AUTO(blob_close) struct blob *owned = blob;
    struct range range;

    if (!blob || range_choose(request, blob->id, blob->size, &range, err) < 0 ||
        (range.start && blob->ops->seek(blob, range.start, err) < 0))
        return -1;
    reply_download(request, (struct reply_download){media_type, name, (int64_t)range.length},
                   (struct reply_source){TAKE(owned), read_blob, release_blob});
    return reply_status(request, range.status);
}

static int get_turn(struct request *request, struct error *err)
{
    return reply_json(
        request, 200,
        turn_get(request->db, request->conversation->serial, request_param(request, "turn"), err));
}

static int put_turn(struct request *request, struct error *err)
{
    bool created = false;
    json_t *turn = turn_put(request->service, &request->caller, request->conversation,
                            request_param(request, "turn"), request->body, &created, err);

    return reply_json(request, created ? 201 : 200, turn);
}

static int end_turn(struct request *request, struct error *err)
{
    struct service *service = request->service;
    const char *id = request_param(request, "turn");
    AUTO_JSON json_t *turn = turn_end(service, &request->caller, request->conversation, id, err);
    json_t *artifacts;

    if (!turn ||
        !(artifacts = output_delivery_at_turn_end(service, request->conversation, id, err)))
        return -1;
    json_object_set_new(turn, "artifacts", artifacts);
    return reply_json(request, 200, TAKE(turn));
}

#define TURN NATIVE_C "/turns/{turn}"

const struct route conversations_routes[] = {
    {"GET", NATIVE_W "/conversations", "listConversations",
     "List the conversations; on a user's behalf, only that user's", .roles = ROLE_ANY,
     .query = filter_fields, RESOURCES_LIST(conversation_resource, conversation_fields)},
    /* With the target, all but PUT tell a deleted conversation from one that never was. */
    {"GET", NATIVE_C, "getConversation", "Read a conversation", NATIVE_C_READ,
     RESOURCES_GET(conversation_resource, conversation_fields)},
    {"PUT", NATIVE_C, "putConversation",
     "Make or replace a conversation; restrictions that are left out stay", .roles = ROLE_ANY,
     .statuses = {200, 201}, RESOURCES_EDIT(conversation_resource, conversation_fields)},
    {"PATCH", NATIVE_C, "patchConversation", "Change a conversation", NATIVE_C_READ,
     RESOURCES_EDIT(conversation_resource, conversation_fields)},
    {"DELETE", NATIVE_C, "deleteConversation", "Cancel its runs and delete all its data",
     NATIVE_C_READ, RESOURCES_DELETE(conversation_resource)},

    {"GET", TURN, "getTurn", "Read a turn", NATIVE_C_READ, .reply = turn_fields,
     .handler = get_turn},
    {"PUT", TURN, "putTurn", "Begin a turn, or tighten its restrictions", NATIVE_C_USE,
     .statuses = {200, 201}, .body = turn_fields, .reply = turn_fields, .handler = put_turn},
    {"POST", TURN "/end", "endTurn", "End a turn", NATIVE_C_USE, .reply = ended_turn_fields,
     .handler = end_turn},
    {0},
};
