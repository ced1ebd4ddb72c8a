#include "alcove/base/text.h"
#include "alcove/service/execution/run_context.h"
#include "api/native/conversation/conversations.h"

static const struct field list_fields[] = {
    NATIVE_WHOLE_LIST("All of them, oldest first.", run_context_list_fields),
    FIELD_END,
};

static int list_contexts(struct request *request, struct error *err)
{
    (void)err;
    return reply_list(request, run_context_list(request->service, request->conversation->serial));
}

static int end_context(struct request *request, struct error *err)
{
    return run_context_end(request->service, request->conversation->serial,
                           request_param(request, "context"),
                           text_equal(request->route->method, "POST"), err);
}

#define CONTEXT NATIVE_C "/contexts/{context}"

const struct route contexts_routes[] = {
    {"GET", NATIVE_C "/contexts", "listContexts", "List the contexts", NATIVE_C_READ,
     .reply = list_fields, .handler = list_contexts},
    {"POST", CONTEXT "/restart", "restartContext", "Cancel a context's cells, and empty it",
     NATIVE_C_READ, .statuses = {204}, .handler = end_context},
    {"DELETE", CONTEXT, "deleteContext", "Cancel a context's cells, and end it", NATIVE_C_READ,
     .statuses = {204}, .handler = end_context},
    {0},
};
