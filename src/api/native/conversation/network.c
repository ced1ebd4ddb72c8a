/* What a conversation's network has done. */
#include "alcove/service/network/egress_log.h"
#include "api/native/conversation/conversations.h"

static int list_connections(struct request *request, struct error *err)
{
    return reply_page(request, egress_log_list(request->service->egress_log,
                                               request->conversation->serial, &request->page, err));
}

const struct route network_routes[] = {
    {"GET", NATIVE_C "/connections", "listConnections", "List the connections, newest first",
     NATIVE_C_READ, .reply = egress_log_fields, .paged = true, .handler = list_connections},
    {0},
};
