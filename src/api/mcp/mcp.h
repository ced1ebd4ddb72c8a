/*
 * The Model Context Protocol over streamable HTTP. No session is kept: the revisions up to
 * 2025-11-25 get an `initialize` that stores nothing, and 2026-07-28 has none.
 */
#pragma once

#include "alcove/http/handler/reply.h"
#include "alcove/tool/tool.h"

extern const struct route mcp_routes[];

/* One message of the client's. It lives until it has been answered. */
struct mcp_call {
    struct request *request;
    json_t *id, *params;
    const char *revision;
    char conversation[FIELD_ID_SIZE];
    char *api_url;
    struct toolbox toolbox;
    struct tool_result result;
    int reports;   /* of progress, in a streamed answer */
    bool answered; /* likewise */
};

/* rpc.c. These two give a JSON-RPC response. `result` is taken over. */
json_t *mcp_rpc_result(const struct mcp_call *call, json_t *result);
json_t *mcp_rpc_error(const json_t *id, const struct error *err);
void mcp_call_free(struct mcp_call *call);
DEFINE_AUTO(struct mcp_call *, mcp_call_free);

/* conversation.c: finds the call's conversation, and opens `toolbox`. */
int mcp_conversation_open(struct mcp_call *call, struct error *err);

/* The methods give their result. */
json_t *mcp_tools_list(struct mcp_call *call, struct error *err);
/* With a run that has not ended, it gives JSON's null: answer with mcp_tools_stream() then. */
json_t *mcp_tools_call(struct mcp_call *call, struct error *err);
int mcp_tools_stream(struct mcp_call *call);
json_t *mcp_resources_list(struct mcp_call *call, struct error *err);
json_t *mcp_resources_read(struct mcp_call *call, struct error *err);

/* resources.c: adds a block of content for each of the result's images and artifacts, and a line to
 * its text for each image that had to be scaled. */
void mcp_resources_add_files(struct mcp_call *call, json_t *content);
