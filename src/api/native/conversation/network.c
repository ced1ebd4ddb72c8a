/* What listens in a conversation's sandbox, and what its network has done. */
#include "alcove/service/network/egress_log.h"
#include "alcove/service/network/preview_address.h"
#include "api/native/conversation/conversations.h"

static const struct field port_list_fields[] = {
    NATIVE_WHOLE_LIST("The lowest 64; none while the conversation is protected or code is off.",
                      preview_address_fields),
    FIELD_END,
};

static int list_ports(struct request *request, struct error *err)
{
    return reply_list(request,
                      preview_address_list(request->service, request->conversation->serial, err));
}

static int list_connections(struct request *request, struct error *err)
{
    return reply_page(request, egress_log_list(request->service->egress_log,
                                               request->conversation->serial, &request->page, err));
}

const struct route network_routes[] = {
    {"GET", NATIVE_C "/ports", "listPorts", "List what listens in the sandbox, with its previews",
     NATIVE_C_READ, .reply = port_list_fields, .handler = list_ports},
    {"GET", NATIVE_C "/connections", "listConnections", "List the connections, newest first",
     NATIVE_C_READ, .reply = egress_log_fields, .paged = true, .handler = list_connections},
    {0},
};
