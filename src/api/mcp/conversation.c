/* Which conversation an MCP call belongs to. */
#include <string.h>

#include "alcove/crypto/token.h"
#include "alcove/http/handler/origin.h"
#include "alcove/service/tenancy/conversation.h"
#include "api/mcp/mcp.h"

#define NAME_DIGITS 32

/* Its client has no way to PUT it, so after a deletion it begins again by itself. */
static int use_own(struct mcp_call *call, struct error *err)
{
    const struct request *request = call->request;
    AUTO_TX struct db *tx = NULL;

    /* Signed, so that nobody else can work the name out, and make that conversation first. */
    token_sign(request->service->link_key, stpcpy(call->conversation, "mcp-"), NAME_DIGITS + 1,
               "mcp %s %s", request->caller.key, request->caller.user);
    if (!(tx = db_begin(request->db, err)) ||
        conversation_reuse_id(tx, &request->caller, call->conversation, err) < 0)
        return -1;
    return db_commit(tx, DB_FAST, err);
}

int mcp_conversation_open(struct mcp_call *call, struct error *err)
{
    const struct caller *caller = &call->request->caller;
    bool anonymous = caller->role == ROLE_BACKEND && !*caller->user;

    if (request_id_header(call->request, "Alcove-Conversation", call->conversation, err) < 0 ||
        (!*call->conversation && !anonymous && use_own(call, err) < 0))
        return -1;
    call->api_url = origin_of_api(call->request);
    call->toolbox = (struct toolbox){call->request->service, caller,
                                     *call->conversation ? call->conversation : NULL,
                                     .interface = "mcp", .api_url = call->api_url};
    return tool_open(&call->toolbox, err);
}
