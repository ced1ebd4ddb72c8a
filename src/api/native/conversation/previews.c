#include "alcove/service/network/preview_address.h"
#include "api/native/conversation/conversations.h"

static const struct field list_fields[] = {
    NATIVE_WHOLE_LIST("The lowest 64; none while the conversation is protected or code is off.",
                      preview_address_fields),
    FIELD_END,
};

static int list_ports(struct request *request, struct error *err)
{
    return reply_list(request,
                      preview_address_list(request->service, request->conversation->serial, err));
}

const struct route previews_routes[] = {
    {"GET", NATIVE_C "/ports", "listPorts", "List what listens in the sandbox, with its previews",
     NATIVE_C_READ, .reply = list_fields, .handler = list_ports},
    {0},
};
