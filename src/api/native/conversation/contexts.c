#include "alcove/service/execution/run_context.h"
#include "api/native/conversation/conversations.h"

static const struct field list_fields[] = {
    FIELD("items", LIST, "All of them, oldest first.",
          .item = FIELD_ITEM(OBJECT, .fields = run_context_list_fields)),
    FIELD("next_cursor", STRING, "Always null.", .flags = FIELD_NULLABLE),
    FIELD_END,
};

static int list_contexts(struct request *request, struct error *err)
{
    AUTO_CONVERSATION struct conversation *row =
        conversations_open(request, CONVERSATION_READ, err);

    if (!row)
        return -1;
    return reply_list(request, run_context_list(request->service, row->serial));
}

static int end_context(struct request *request, bool restart, struct error *err)
{
    AUTO_CONVERSATION struct conversation *row =
        conversations_open(request, CONVERSATION_READ, err);

    if (!row || run_context_end(request->service, row->serial, request_param(request, "context"),
                                restart, err) < 0)
        return -1;
    return reply_empty(request);
}

static int restart_context(struct request *request, struct error *err)
{
    return end_context(request, true, err);
}

static int delete_context(struct request *request, struct error *err)
{
    return end_context(request, false, err);
}

#define CONTEXT NATIVE_C "/contexts/{context}"

const struct route contexts_routes[] = {
    {"GET", NATIVE_C "/contexts", "listContexts", "List the contexts", .roles = ROLE_ANY,
     .reply = list_fields, .handler = list_contexts},
    {"POST", CONTEXT "/restart", "restartContext", "Cancel a context's cells, and empty it",
     .roles = ROLE_ANY, .statuses = {204}, .handler = restart_context},
    {"DELETE", CONTEXT, "deleteContext", "Cancel a context's cells, and end it", .roles = ROLE_ANY,
     .statuses = {204}, .handler = delete_context},
    {0},
};
