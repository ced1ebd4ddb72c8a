/* tools/list and tools/call. */
#include "alcove/base/clock.h"
#include "alcove/http/handler/reply_stream.h"
#include "api/mcp/mcp.h"

#define PROGRESS_EVERY_MS 5000

json_t *mcp_tools_list(struct mcp_call *call, struct error *err)
{
    json_t *tools = mcp_conversation_open(call, err) < 0 ? NULL : tool_list(&call->toolbox);

    DOC_EACH_AT (i, tool, tools)
        json_array_set_new(tools, i,
                           json_pack("{s:O, s:O, s:O, s:{s:O}}", "name", doc_get(tool, "name"),
                                     "description", doc_get(tool, "description"), "inputSchema",
                                     doc_get(tool, "schema"), "annotations", "readOnlyHint",
                                     doc_get(tool, "read_only")));
    return tools ? json_pack("{s:o}", "tools", tools) : NULL;
}

static bool has_result(const struct mcp_call *call, int64_t deadline)
{
    return !call->result.run || run_await_reply(call->result.run, deadline);
}

/* A wait for approval may outlast the caller's key, or their share in the conversation. */
static int confirm_reader(const struct mcp_call *call, struct error *err)
{
    if (request_confirm_key(call->request, err) < 0)
        return -1;
    if (!call->toolbox.conversation || !call->result.run)
        return 0;
    return request_confirm_reader(call->request, call->toolbox.conversation, err);
}

static json_t *finish_call(struct mcp_call *call, struct error *err)
{
    struct tool_result *result = &call->result;
    json_t *content;

    if (confirm_reader(call, err) < 0)
        return NULL;
    tool_conclude(result);
    content = json_array();
    mcp_resources_add_files(call, content);
    json_array_insert_new(
        content, 0,
        json_pack("{s:s, s:o}", "type", "text", "text", doc_string(buf_text(&result->text))));
    return json_pack("{s:o, s:b}", "content", content, "isError", result->is_error);
}

json_t *mcp_tools_call(struct mcp_call *call, struct error *err)
{
    const char *name = doc_unchecked_text(call->params, "name");
    json_t *given = doc_get(call->params, "arguments");
    AUTO_JSON json_t *arguments = given ? json_incref(given) : json_object();
    bool streams = request_accepts(call->request, REPLY_STREAM_EVENTS_TYPE);

    if (mcp_conversation_open(call, err) < 0)
        return NULL;
    call->toolbox.detached = streams;
    if (tool_call(&call->toolbox, name, arguments, &call->result, err) < 0)
        return NULL;
    if (streams && !has_result(call, 0))
        return json_null();
    while (!has_result(call, clock_mono_ms() + PROGRESS_EVERY_MS))
        if (request_abandoned(call->request))
            break;
    return finish_call(call, err);
}

/* It keeps a client's timer from running out. NULL, for a mere comment, if it asked for none. */
static json_t *report_progress(struct mcp_call *call)
{
    const json_t *token = doc_get(call->params, "_meta.progressToken");
    bool waits = run_await(call->result.run, RUN_RUNNING, 0) == RUN_AWAITING_APPROVAL;

    call->reports++;
    if (!json_is_string(token) && !json_is_number(token))
        return NULL;
    return json_pack("{s:s, s:s, s:{s:O, s:i, s:s}}", "jsonrpc", "2.0", "method",
                     "notifications/progress", "params", "progressToken", token, "progress",
                     call->reports, "message", waits ? "Waiting for approval" : "Running");
}

static int next_message(void *context, int64_t deadline_ms, struct reply_stream_message *message,
                        struct error *err)
{
    struct mcp_call *call = context;
    json_t *result;

    (void)deadline_ms; /* progress is due sooner */
    if (call->answered)
        return 0;
    if (!call->reports || !has_result(call, clock_mono_ms() + PROGRESS_EVERY_MS)) {
        message->data = report_progress(call);
        return 1;
    }
    result = finish_call(call, err);
    message->data = result ? mcp_rpc_result(call, result) : mcp_rpc_error(call->id, err);
    call->answered = true;
    return 1;
}

static void release_stream(void *call)
{
    mcp_call_free(call);
}

int mcp_tools_stream(struct mcp_call *call)
{
    struct reply_stream_params params = {&reply_stream_events, call, next_message,
                                         .release = release_stream};

    return reply_stream_start(call->request, params);
}
