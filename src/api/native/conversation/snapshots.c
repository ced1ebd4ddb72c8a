#include "alcove/service/snapshots/snapshot.h"
#include "api/native/conversation/conversations.h"

static const struct field fork_fields[] = {
    FIELD("conversation", ID, "The new conversation's id.", .flags = FIELD_REQUIRED),
    FIELD("snapshot", ID, "Start from this snapshot, not from the present."),
    FIELD_END_AS("ForkRequest"),
};

static int take_snapshot(struct request *request, struct error *err)
{
    return reply_json(request, 201,
                      snapshot_take(request->service, request->conversation,
                                    doc_text(request->body, "name"), NULL, err));
}

static int list_snapshots(struct request *request, struct error *err)
{
    return reply_page(
        request, snapshot_list(request->db, request->conversation->serial, &request->page, err));
}

static int get_snapshot(struct request *request, struct error *err)
{
    return reply_json(request, 200,
                      snapshot_get(request->db, request->conversation->serial,
                                   request_param(request, "snapshot"), err));
}

static int delete_snapshot(struct request *request, struct error *err)
{
    return snapshot_delete(request->service, request->conversation,
                           request_param(request, "snapshot"), err);
}

static int restore_snapshot(struct request *request, struct error *err)
{
    if (snapshot_restore(request->service, request->conversation,
                         request_param(request, "snapshot"), err) < 0)
        return -1;
    return conversations_reply(request, request->conversation->id, 200, err);
}

static int fork_conversation(struct request *request, struct error *err)
{
    struct snapshot_fork fork = {.id = doc_text(request->body, "conversation"),
                                 .snapshot = doc_text(request->body, "snapshot")};

    if (snapshot_fork(request->service, &request->caller, request->conversation, &fork, err) < 0)
        return -1;
    return conversations_reply(request, fork.id, 201, err);
}

#define SNAPSHOT NATIVE_C "/snapshots/{snapshot}"

const struct route snapshots_routes[] = {
    {"POST", NATIVE_C "/snapshots", "takeSnapshot", "Copy the files and installed packages",
     NATIVE_C_READ, .statuses = {201}, .body = snapshot_fields, .reply = snapshot_fields,
     .handler = take_snapshot},
    {"GET", NATIVE_C "/snapshots", "listSnapshots", "List the snapshots, oldest first",
     NATIVE_C_READ, .reply = snapshot_fields, .paged = true, .handler = list_snapshots},
    {"GET", SNAPSHOT, "getSnapshot", "Describe a snapshot", NATIVE_C_READ, .reply = snapshot_fields,
     .handler = get_snapshot},
    {"DELETE", SNAPSHOT, "deleteSnapshot", "Delete a snapshot", NATIVE_C_MANAGE, .statuses = {204},
     .handler = delete_snapshot},
    {"POST", SNAPSHOT "/restore", "restoreSnapshot", "Roll back to a snapshot; artifacts stay",
     NATIVE_C_MANAGE, .reply = conversation_fields, .handler = restore_snapshot},
    {"POST", NATIVE_C "/fork", "fork", "Make a new conversation from this one", NATIVE_C_MANAGE,
     .statuses = {201}, .body = fork_fields, .reply = conversation_fields,
     .handler = fork_conversation},
    {0},
};
